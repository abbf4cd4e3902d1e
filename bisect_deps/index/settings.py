"""The user's settings for uv and pip, as far as they are about reaching an index or allowing pre-releases."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bisect_deps.index.config_files import read_pip_options, read_uv_table, uv_files
from bisect_deps.model.packages import normalise

# We run uv without the user's files, so these settings reach it through variables.
_VARIABLE_FOR_UV_SETTING = {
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
_VARIABLES_FOR_PIP_OPTION = {
    "cert": ("SSL_CERT_FILE",),
    "client-cert": ("SSL_CLIENT_CERT",),
    "proxy": ("HTTP_PROXY", "HTTPS_PROXY"),
    "trusted-host": ("UV_INSECURE_HOST",),
}
_OTHER_KEPT_UV_VARIABLES = re.compile(
    r"""
    UV_(
        HTTP_\w+ | CONCURRENT_\w+ | NO_CACHE                # how to download
        | INDEX_\w+_(USERNAME|PASSWORD) | CREDENTIALS_DIR   # logins
        | PYTHON_INSTALL\w+ | PYTHON_DOWNLOADS              # where Pythons come from
        | CUDA_DRIVER_VERSION                               # for --torch-backend=auto
    )
    """,
    re.VERBOSE,
)
_INDEX_IN_VARIABLE = re.compile(r"(?:([\w.-]+)=)?(\S+)")  # URL, or NAME=URL


@dataclass(frozen=True)
class Index:
    url: str
    name: str = ""
    default: bool = False
    explicit: bool = False  # only for the packages that are tied to it
    flat: bool = False  # one page or folder lists the files of every package
    authenticate: str = "auto"
    ignored_error_codes: frozenset[int] = frozenset()


@dataclass
class Settings:
    """What variables and files say, merged. Where two sources disagree, the one that was read first stands."""

    environ: dict[str, str]  # the user's, less what would make uv choose other versions
    uv_indexes: list[Index] = field(default_factory=list)
    pip_indexes: list[Index] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)
    no_index: bool = False
    prerelease: str | None = None  # as uv's --prerelease takes it
    tied: dict[str, str] = field(default_factory=dict)  # a package, and the name of its index

    @classmethod
    def read(cls, environ: Mapping[str, str]) -> Settings:
        settings = cls({name: value for name, value in environ.items() if _is_kept(name)})
        settings._add_uv_variables(environ)
        for path in uv_files(environ):
            settings._add_uv_file(path)
        settings._add_pip_options(read_pip_options(environ))
        if bundle := environ.get("REQUESTS_CA_BUNDLE"):  # pip honours it
            settings.environ.setdefault("SSL_CERT_FILE", bundle)
        return settings

    def _add_uv_variables(self, environ: Mapping[str, str]) -> None:
        for variable in ("UV_DEFAULT_INDEX", "UV_INDEX_URL"):
            self.uv_indexes += _parse_indexes(environ.get(variable, ""), default=True)
        for variable in ("UV_INDEX", "UV_EXTRA_INDEX_URL"):
            self.uv_indexes += _parse_indexes(environ.get(variable, ""), default=False)
        self.find_links += [link for link in environ.get("UV_FIND_LINKS", "").split(",") if link]
        self.prerelease = environ.get("UV_PRERELEASE")

    def _add_uv_file(self, path: Path) -> None:
        table = read_uv_table(path)
        table.update(table.get("pip", {}))  # we run `uv pip`, for which that section outranks the rest
        folder = path.absolute().parent
        self._add_uv_indexes(table, folder)
        self.prerelease = self.prerelease or table.get("prerelease")
        for package, source in table.get("sources", {}).items():
            if isinstance(source, dict) and "index" in source:
                self.tied.setdefault(normalise(package), source["index"])
        for setting, variable in _VARIABLE_FOR_UV_SETTING.items():
            if setting in table:
                self.environ.setdefault(variable, _as_variable(setting, table[setting], folder))

    def _add_uv_indexes(self, table: Mapping[str, Any], folder: Path) -> None:
        for entry in table.get("index", []):
            url = _locate(entry.get("url", ""), folder)
            index = Index(
                url,
                entry.get("name", ""),
                default=bool(entry.get("default")),
                explicit=bool(entry.get("explicit")),
                flat=entry.get("format") == "flat",
                authenticate=entry.get("authenticate", "auto"),
                ignored_error_codes=frozenset(entry.get("ignore-error-codes", [])),
            )
            self.uv_indexes.append(index)
        if "index-url" in table:
            self.uv_indexes.append(Index(_locate(table["index-url"], folder), default=True))
        self.uv_indexes += [Index(_locate(url, folder)) for url in table.get("extra-index-url", [])]
        self.find_links += [_locate(link, folder) for link in table.get("find-links", [])]
        if table.get("no-index"):
            self.no_index = True

    def _add_pip_options(self, options: Mapping[str, str]) -> None:
        for option, variables in _VARIABLES_FOR_PIP_OPTION.items():
            if option not in options:
                continue
            value = options[option].replace("\n", " ").strip()
            for variable in variables:
                if variable.lower() not in self.environ:  # such as the user's own http_proxy
                    self.environ.setdefault(variable, value)
        self.pip_indexes += [Index(url, default=True) for url in _web_urls(options.get("index-url", ""))]
        self.pip_indexes += [Index(url) for url in _web_urls(options.get("extra-index-url", ""))]


def _is_kept(variable: str) -> bool:
    """Tell whether uv may see this variable. Of its own, it sees only those that cannot change a version."""
    if not variable.startswith("UV_"):
        return True
    return variable in _VARIABLE_FOR_UV_SETTING.values() or bool(_OTHER_KEPT_UV_VARIABLES.fullmatch(variable))


def _parse_indexes(text: str, *, default: bool) -> list[Index]:
    return [Index(url, name, default=default) for name, url in _INDEX_IN_VARIABLE.findall(text)]


def _locate(place: str, folder: Path) -> str:
    """Return a URL as it is, and a path as seen from the folder of the file that names it."""
    if "://" in place:
        return place
    return str(folder / os.path.expanduser(place))


def _as_variable(setting: str, value: Any, folder: Path) -> str:
    """Spell the value of one of uv's settings as its variable takes it."""
    if setting == "cache-dir":
        return _locate(value, folder)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        separator = "," if setting == "no-proxy" else " "
        return separator.join(value)
    return str(value)


def _web_urls(text: str) -> list[str]:
    """List pip's indexes, less its local folders.

    pip merges its indexes where uv takes the first, so a folder would hide most releases.
    """
    return [url for url in text.split() if url.startswith("http")]
