"""The user's settings for uv and pip, as far as they are about reaching an index."""

from __future__ import annotations

import configparser
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bisect_deps.model.packages import normalise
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
class Index:
    url: str
    name: str = ""
    default: bool = False
    explicit: bool = False  # only for the packages that are tied to it


@dataclass
class Settings:
    """Where two sources disagree, the one that was read first stands."""

    environ: dict[str, str]  # the user's, less what would make uv choose other versions
    uv_indexes: list[Index] = field(default_factory=list)
    pip_indexes: list[Index] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)
    no_index: bool = False
    tied: dict[str, str] = field(default_factory=dict)  # a package, and the name of its index

    @classmethod
    def read(cls, environ: Mapping[str, str]) -> Settings:
        settings = cls({name: value for name, value in environ.items() if name[:3] != "UV_" or _KEPT.fullmatch(name)})
        settings._take_uv_variables(environ)
        for folder, table in _uv_files(environ):
            settings._take_uv_table({**table, **table.get("pip", {})}, folder)
        settings._take_pip(_pip_settings(environ))
        if bundle := environ.get("REQUESTS_CA_BUNDLE"):
            settings.environ.setdefault("SSL_CERT_FILE", bundle)
        return settings

    def _take_uv_variables(self, environ: Mapping[str, str]) -> None:
        defaults = "UV_DEFAULT_INDEX", "UV_INDEX_URL"
        for variable in *defaults, "UV_INDEX", "UV_EXTRA_INDEX_URL":
            for name, url in re.findall(r"(?:([\w.-]+)=)?(\S+)", environ.get(variable, "")):
                self.uv_indexes.append(Index(url, name, default=variable in defaults))
        self.find_links += filter(None, environ.get("UV_FIND_LINKS", "").split(","))

    def _take_uv_table(self, table: Mapping[str, Any], folder: Path) -> None:
        def place(text: str) -> str:
            return text if "://" in text else str(folder / os.path.expanduser(text))

        for index in table.get("index", []):
            url = place(index.get("url", ""))
            if index.get("format") == "flat":
                self.find_links.append(url)
            else:
                self.uv_indexes.append(
                    Index(url, index.get("name", ""), bool(index.get("default")), bool(index.get("explicit")))
                )
        if "index-url" in table:
            self.uv_indexes.append(Index(place(table["index-url"]), default=True))
        self.uv_indexes += [Index(place(url)) for url in table.get("extra-index-url", [])]
        self.find_links += map(place, table.get("find-links", []))
        self.no_index |= table.get("no-index", False)
        for name, source in table.get("sources", {}).items():
            if isinstance(source, dict) and "index" in source:
                self.tied.setdefault(normalise(name), source["index"])
        for key in table.keys() & _UV_SETTINGS.keys():
            value = place(table[key]) if key == "cache-dir" else table[key]
            if isinstance(value, list):
                value = ("," if key == "no-proxy" else " ").join(value)
            self.environ.setdefault(_UV_SETTINGS[key], str(value).lower() if isinstance(value, bool) else value)

    def _take_pip(self, pip: Mapping[str, str]) -> None:
        for key in pip.keys() & _PIP_SETTINGS.keys():
            for variable in _PIP_SETTINGS[key]:
                if variable.lower() not in self.environ:
                    self.environ.setdefault(variable, " ".join(pip[key].split("\n")).strip())
        # pip merges its indexes where uv takes the first, so pip's local folders would hide most releases.
        for key in "index-url", "extra-index-url":
            urls = [url for url in pip.get(key, "").split() if url.startswith("http")]
            self.pip_indexes += [Index(url, default=key == "index-url") for url in urls]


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
