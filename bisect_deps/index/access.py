"""Which indexes serve a package, and with what login. The user's settings give us those, and never versions."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote, urlsplit

from bisect_deps.index.settings import Index, Settings
from bisect_deps.model.packages import Indexes


@dataclass(frozen=True)
class Access:
    environ: Mapping[str, str]  # for uv and httpx
    asked: Indexes = field(default_factory=Indexes)  # on the command line
    configured: Indexes = field(default_factory=Indexes)
    logins: Mapping[str, str] = field(default_factory=dict)  # "user:password" by index URL
    sources: Mapping[str, str] = field(default_factory=dict)  # packages that the project ties to one index
    torch_backend: str | None = None

    def indexes_for(self, own: Indexes, name: str = "") -> Indexes:
        """The command line outranks a requirements file, which outranks configuration. A lock's own index stands."""
        if name in self.sources and not own.exclusive:
            own = Indexes(self.sources[name], exclusive=True)
        layers = [self.asked, own] if own.exclusive or self.asked.no_index else [self.asked, own, self.configured]
        links = tuple(dict.fromkeys(_absolute(link) for layer in layers for link in layer.find_links))
        if any(layer.no_index for layer in layers):
            return Indexes(find_links=links, no_index=True)
        if own.exclusive:
            return Indexes(self._with_login(own.index_url), find_links=links, exclusive=True)
        default = next((layer.index_url for layer in layers if layer.index_url), None)
        extras = dict.fromkeys(self._with_login(url) or url for layer in layers for url in layer.extra_index_urls)
        return Indexes(self._with_login(default), tuple(extras), links)

    def _with_login(self, url: str | None) -> str | None:
        if url and "://" not in url:
            return Path(url).absolute().as_uri()
        if not url or "@" in urlsplit(url).netloc:
            return url
        parts = urlsplit(url)
        same_host = [each for each in self.logins if urlsplit(each)[:2] == parts[:2]]
        best = max(same_host, key=lambda each: (url.startswith(each.rstrip("/")), len(each)), default=None)
        return parts._replace(netloc=f"{self.logins[best]}@{parts.netloc}").geturl() if best else url


def _absolute(link: str) -> str:
    return link if "://" in link else os.path.abspath(os.path.expanduser(link))


def discover(asked: Indexes, torch_backend: str | None, environ: Mapping[str, str]) -> Access:
    settings = Settings.read(environ)
    used = [index for index in settings.uv_indexes or settings.pip_indexes if not index.explicit]
    configured = Indexes(
        next((index.url for index in used if index.default), None),
        tuple(index.url for index in used if not index.default),
        tuple(settings.find_links),
        settings.no_index and not asked.index_url,
    )
    given = [Index(url) for url in (asked.index_url, *asked.extra_index_urls) if url]
    urls = {index.name: index.url for index in reversed(settings.uv_indexes)}
    return Access(
        settings.environ,
        replace(asked, find_links=tuple(map(_absolute, asked.find_links))),
        configured,
        dict(_logins([*settings.pip_indexes, *settings.uv_indexes, *given], environ)),
        {name: urls[index] for name, index in settings.tied.items() if index in urls},
        torch_backend or environ.get("UV_TORCH_BACKEND"),
    )


def _logins(indexes: list[Index], environ: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for index in indexes:
        parts = urlsplit(index.url)
        login, _, host = parts.netloc.rpartition("@")
        prefix = "UV_INDEX_" + re.sub(r"\W", "_", index.name).upper()
        user, password = (quote(environ.get(f"{prefix}_{part}", ""), safe="") for part in ("USERNAME", "PASSWORD"))
        if login or user or password:
            yield parts._replace(netloc=host).geturl(), f"{user}:{password}" if password else login or user
