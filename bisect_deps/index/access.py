"""Which indexes serve a package, and with what login. The user's settings give us those, and no version limits."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote, urlsplit

from bisect_deps.index.settings import Index, Settings
from bisect_deps.model.packages import Indexes


@dataclass(frozen=True)
class Access:
    environ: Mapping[str, str]  # for uv and httpx
    asked: Indexes = field(default_factory=Indexes)  # on the command line
    configured: Indexes = field(default_factory=Indexes)  # in the settings of uv or pip
    logins: Mapping[str, str] = field(default_factory=dict)  # "user:password" by index URL
    sources: Mapping[str, str] = field(default_factory=dict)  # the index URL of each package that is tied to one
    torch_backend: str | None = None
    prerelease: str | None = None  # as uv's --prerelease takes it
    declared: tuple[Index, ...] = ()  # as uv's settings describe them

    def ignored_error_codes(self, url: str) -> frozenset[int]:
        """Return the HTTP statuses that mean "look in the next index", for an index or one of its pages."""
        return self._declaration_of(url).ignored_error_codes

    def always_authenticates(self, url: str) -> bool:
        """Whether an index, or one of its pages, must never be asked without a login."""
        return self._declaration_of(url).authenticate == "always"

    def is_flat(self, url: str) -> bool:
        """Whether an index lists all its files at its own URL, as `--find-links` does, and not on a page a package."""
        return self._declaration_of(url).flat

    def _declaration_of(self, url: str) -> Index:
        """Return what the settings say of the closest index that contains this URL."""
        containing = [index for index in self.declared if _comparable(url).startswith(_comparable(index.url))]
        return max(containing, key=lambda index: len(_comparable(index.url)), default=Index(url))

    def indexes_for(self, own: Indexes, name: str = "") -> Indexes:
        """Combine the indexes that a side names with the user's, and add the logins.

        The command line outranks a requirements file, which outranks configuration. A lock's own index stands.
        """
        if name in self.sources and not own.exclusive:
            own = Indexes(self.sources[name], exclusive=True)
        layers = [self.asked, own]
        if not own.exclusive and not self.asked.no_index:
            layers.append(self.configured)

        links = _unique(_absolute(link) for layer in layers for link in layer.find_links)
        if any(layer.no_index for layer in layers):
            return Indexes(find_links=links, no_index=True)
        if own.exclusive:
            return Indexes(self._first_index_url([own]), find_links=links, exclusive=True)
        extras = _unique(self._url_for_uv(url) for layer in layers for url in layer.extra_index_urls)
        return Indexes(self._first_index_url(layers), extras, links)

    def _first_index_url(self, layers: list[Indexes]) -> str | None:
        for layer in layers:
            if layer.index_url:
                return self._url_for_uv(layer.index_url)
        return None

    def _url_for_uv(self, index: str) -> str:
        """Turn a folder into a `file:` URL, and add a known login to a URL that has none."""
        if not index:
            return index
        if "://" not in index:
            return Path(index).absolute().as_uri()
        parts = urlsplit(index)
        login = self._login_for(index)
        if "@" in parts.netloc or not login:
            return index
        return parts._replace(netloc=f"{login}@{parts.netloc}").geturl()

    def _login_for(self, url: str) -> str | None:
        """Return the login of the closest index that contains this URL, or else of another on the same host."""
        on_same_host = [index for index in self.logins if _origin(index) == _origin(url)]
        if not on_same_host:
            return None
        containing = [index for index in on_same_host if url.startswith(index.rstrip("/"))]
        return self.logins[max(containing or on_same_host, key=len)]


def discover(asked: Indexes, torch_backend: str | None, environ: Mapping[str, str], *, pre: bool = False) -> Access:
    """Read the user's settings, and join them with what the command line asks for."""
    settings = Settings.read(environ)
    asked_indexes = [Index(url) for url in (asked.index_url, *asked.extra_index_urls) if url]
    return Access(
        environ=settings.environ,
        asked=replace(asked, find_links=tuple(_absolute(link) for link in asked.find_links)),
        configured=_configured_indexes(settings, asked),
        logins=_logins([*settings.pip_indexes, *settings.uv_indexes, *asked_indexes], environ),
        sources=_tied_packages(settings),
        torch_backend=torch_backend or environ.get("UV_TORCH_BACKEND"),
        prerelease="allow" if pre else settings.prerelease,
        declared=tuple(settings.uv_indexes),
    )


def _configured_indexes(settings: Settings, asked: Indexes) -> Indexes:
    """Return the indexes that serve any package. pip's count only if uv has none."""
    indexes = settings.uv_indexes or settings.pip_indexes
    general = [index for index in indexes if not index.explicit]
    return Indexes(
        index_url=next((index.url for index in general if index.default), None),
        extra_index_urls=tuple(index.url for index in general if not index.default),
        find_links=tuple(settings.find_links),
        no_index=settings.no_index and not asked.index_url,
    )


def _tied_packages(settings: Settings) -> dict[str, str]:
    """Return the index URL of each package that the project ties to one."""
    urls_by_name: dict[str, str] = {}
    for index in settings.uv_indexes:
        urls_by_name.setdefault(index.name, index.url)
    return {package: urls_by_name[name] for package, name in settings.tied.items() if name in urls_by_name}


def _logins(indexes: list[Index], environ: Mapping[str, str]) -> dict[str, str]:
    """Return each index's login, as a URL spells it, by the URL without it. Of two for one URL, the later stands."""
    logins = {}
    for index in indexes:
        parts = urlsplit(index.url)
        in_url, _, host = parts.netloc.rpartition("@")
        prefix = "UV_INDEX_" + re.sub(r"\W", "_", index.name).upper()
        user = quote(environ.get(f"{prefix}_USERNAME", ""), safe="")
        password = quote(environ.get(f"{prefix}_PASSWORD", ""), safe="")
        bare_url = parts._replace(netloc=host).geturl()
        if password:
            logins[bare_url] = f"{user}:{password}"
        elif in_url or user:
            logins[bare_url] = in_url or user
    return logins


def _comparable(index: str) -> str:
    """Spell a URL or a folder as a URL with no login, and with a final slash."""
    if "://" not in index:
        index = Path(os.path.abspath(index)).as_uri()
    parts = urlsplit(index)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/") + "/"


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc


def _absolute(link: str) -> str:
    if "://" in link:
        return link
    return os.path.abspath(os.path.expanduser(link))


def _unique(urls: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(urls))
