"""How the user's uv or pip reaches its indexes. Their settings give us places and credentials, never versions."""

from __future__ import annotations

import configparser
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from bisect_deps.model.packages import Indexes
from bisect_deps.textfile import parse_toml, read_text

# The settings of uv that are about reaching an index, with the variables that carry them.
_UV_SETTINGS = {
    "allow-insecure-host": "UV_INSECURE_HOST",
    "cache-dir": "UV_CACHE_DIR",
    "http-proxy": "HTTP_PROXY",
    "https-proxy": "HTTPS_PROXY",
    "index-strategy": "UV_INDEX_STRATEGY",
    "keyring-provider": "UV_KEYRING_PROVIDER",
    "native-tls": "UV_NATIVE_TLS",
    "no-proxy": "NO_PROXY",
    "offline": "UV_OFFLINE",
    "system-certs": "UV_SYSTEM_CERTS",
}
_PIP_SETTINGS = {
    "cert": ("SSL_CERT_FILE",),
    "client-cert": ("SSL_CLIENT_CERT",),
    "proxy": ("HTTP_PROXY", "HTTPS_PROXY"),
    "trusted-host": ("UV_INSECURE_HOST",),
}
_KEPT = re.compile(
    r"UV_(HTTP_\w+|CONCURRENT_\w+|INDEX_\w+_(USERNAME|PASSWORD)|PYTHON_(INSTALL\w+|DOWNLOADS)|CREDENTIALS_DIR|NO_CACHE"
    r"|CUDA_DRIVER_VERSION|" + "|".join(name[3:] for name in _UV_SETTINGS.values() if name.startswith("UV_")) + ")"
)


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
        best = max(same_host, key=lambda each: len(os.path.commonprefix([each, url])), default=None)
        return parts._replace(netloc=f"{self.logins[best]}@{parts.netloc}").geturl() if best else url


def _absolute(link: str) -> str:
    return link if "://" in link else os.path.abspath(os.path.expanduser(link))


def discover(asked: Indexes, torch_backend: str | None, environ: Mapping[str, str]) -> Access:
    kept = {name: value for name, value in environ.items() if not name.startswith("UV_") or _KEPT.fullmatch(name)}
    named: list[dict[str, Any]] = []
    for variable, default in (
        ("UV_DEFAULT_INDEX", True),
        ("UV_INDEX_URL", True),
        ("UV_INDEX", False),
        ("UV_EXTRA_INDEX_URL", False),
    ):
        for word in environ.get(variable, "").split():
            label = re.match(r"([\w.-]+)=(.*)", word)
            named.append({"name": label[1] if label else "", "url": label[2] if label else word, "default": default})
    links = [link for link in environ.get("UV_FIND_LINKS", "").split(",") if link]
    no_index, tied = False, {}
    for folder, settings in _uv_files(environ):
        settings = {**settings, **settings.get("pip", {})}
        for index in settings.get("index", []):
            url = index.get("url", "") if "://" in index.get("url", "") else str(folder / index.get("url", ""))
            links += [url] if index.get("format") == "flat" else []
            named += [] if index.get("format") == "flat" else [{**index, "url": url}]
        named += [{"url": settings["index-url"], "default": True}] if "index-url" in settings else []
        named += [{"url": url} for url in settings.get("extra-index-url", [])]
        links += [link if "://" in link else str(folder / link) for link in settings.get("find-links", [])]
        no_index |= settings.get("no-index", False)
        sources = settings.get("sources", {}).items()
        tied.update(
            {name: source["index"] for name, source in sources if isinstance(source, dict) and "index" in source}
        )
        for key in settings.keys() & _UV_SETTINGS.keys():
            value = settings[key]
            text = ("," if key == "no-proxy" else " ").join(value) if isinstance(value, list) else str(value)
            kept.setdefault(
                _UV_SETTINGS[key],
                text.lower() if isinstance(value, bool) else str(folder / text) if key == "cache-dir" else text,
            )
    pip = _pip_settings(environ)
    for key in pip.keys() & _PIP_SETTINGS.keys():
        for variable in _PIP_SETTINGS[key]:
            if variable.lower() not in kept:
                kept.setdefault(variable, " ".join(pip[key].split()) if key == "trusted-host" else pip[key])
    if bundle := environ.get("REQUESTS_CA_BUNDLE"):
        kept.setdefault("SSL_CERT_FILE", bundle)
    # pip merges its indexes where uv takes the first, so pip's local folders would hide most releases.
    of_pip = [
        {"url": url, "default": key == "index-url"}
        for key in ("index-url", "extra-index-url")
        for url in pip.get(key, "").split()
        if url.startswith("http")
    ]
    used = [index for index in named or of_pip if not index.get("explicit")]
    default = next((index["url"] for index in used if index.get("default")), None)
    configured = Indexes(
        default, tuple(index["url"] for index in used if not index.get("default")), tuple(links), no_index
    )
    if asked.index_url:
        configured = replace(configured, no_index=False)
    given = [{"url": url} for url in (asked.index_url, *asked.extra_index_urls) if url]
    urls = {index.get("name"): index["url"] for index in reversed(named)}
    return Access(
        kept,
        replace(asked, find_links=tuple(map(_absolute, asked.find_links))),
        configured,
        dict(_logins([*of_pip, *named, *given], environ)),
        {re.sub(r"[-_.]+", "-", name).lower(): urls[index] for name, index in tied.items() if index in urls},
        torch_backend or environ.get("UV_TORCH_BACKEND"),
    )


def _logins(indexes: list[dict[str, Any]], environ: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for index in indexes:
        parts = urlsplit(index["url"])
        login, _, host = parts.netloc.rpartition("@")
        prefix = "UV_INDEX_" + re.sub(r"\W", "_", index.get("name", "")).upper()
        user, password = (quote(environ.get(f"{prefix}_{part}", ""), safe="") for part in ("USERNAME", "PASSWORD"))
        if login or user or password:
            yield parts._replace(netloc=host).geturl(), f"{user}:{password}" if password else login or user


def _config_homes(environ: Mapping[str, str]) -> list[Path]:
    """Most specific first."""
    shared = (environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    return [Path(environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"), *map(Path, shared)]


def _uv_files(environ: Mapping[str, str]) -> Iterator[tuple[Path, dict[str, Any]]]:
    def load(path: Path) -> dict[str, Any]:
        data = parse_toml(read_text(path), str(path)) if path.is_file() else {}
        return dict(data.get("tool", {}).get("uv", {}) if path.name == "pyproject.toml" else data)

    if chosen := environ.get("UV_CONFIG_FILE"):
        yield Path(chosen).absolute().parent, load(Path(chosen))
    elif environ.get("UV_NO_CONFIG", "0").lower() in ("0", "false", ""):
        nearby = (
            folder / name for folder in [Path.cwd(), *Path.cwd().parents] for name in ("uv.toml", "pyproject.toml")
        )
        project = [path for path in nearby if load(path)][:1]
        for path in [*project, *(home / "uv/uv.toml" for home in [*_config_homes(environ), Path("/etc")])]:
            yield path.parent, load(path)


def _pip_settings(environ: Mapping[str, str]) -> dict[str, str]:
    files = [Path("/etc/pip.conf"), Path.home() / ".pip/pip.conf"]
    files += [home / "pip/pip.conf" for home in reversed(_config_homes(environ))]
    files += [Path(environ["VIRTUAL_ENV"], "pip.conf")] if "VIRTUAL_ENV" in environ else []
    files += [Path(environ["PIP_CONFIG_FILE"])] if "PIP_CONFIG_FILE" in environ else []
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read([] if environ.get("PIP_CONFIG_FILE") == os.devnull else files, encoding="utf-8")
    except (configparser.Error, UnicodeError):
        parser.clear()  # pip could not have used it either
    pairs = [pair for section in ("global", "install") if parser.has_section(section) for pair in parser.items(section)]
    pairs += [(name[4:].lower(), value) for name, value in environ.items() if name.startswith("PIP_")]
    return {key.replace("_", "-"): value for key, value in pairs if value}
