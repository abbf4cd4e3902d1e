"""The user's settings for uv and pip, read from their files and variables."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bisect_deps.index.config_files import is_on, read_pip_options, read_uv_table, reading_settings, uv_files
from bisect_deps.index.declarations import Index, indexes_in, locate
from bisect_deps.index.handing_on import Table, combine, handed_on, notes_on
from bisect_deps.model.binaries import ALL, Binaries

# These settings reach uv through variables, where our own requests and the project's tools find them too.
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
_PIP_BUILD_OPTIONS = ("build-constraint", "config-settings", "no-build-isolation")
_OTHER_KEPT_UV_VARIABLES = re.compile(
    r"""
    UV_(
        HTTP_\w+ | CONCURRENT_\w+ | NO_CACHE | \w+_TIMEOUT  # how to download
        | GIT_LFS | SKIP_WHEEL_FILENAME_CHECK | STACK_SIZE
        | PREVIEW\w* | \w+_ENDPOINT_URL                     # other stores of logins
        | INDEX_\w+_(USERNAME|PASSWORD) | CREDENTIALS_DIR   # logins
        | PYTHON_INSTALL\w+ | PYTHON_DOWNLOADS              # where Pythons come from
        | CUDA_DRIVER_VERSION | AMD_GPU_ARCHITECTURE         # for --torch-backend=auto
    )
    """,
    re.VERBOSE,
)
_INDEX_IN_VARIABLE = re.compile(r"(?:([\w.-]+)=)?(\S+)")  # URL, or NAME=URL


@dataclass
class Settings:
    """What variables and files say, merged. Where two sources disagree, the one that was read first stands."""

    environ: dict[str, str]  # the user's, less what would make uv choose other versions
    uv_indexes: list[Index] = field(default_factory=list)
    pip_indexes: list[Index] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)
    no_index: bool = False
    prerelease: str | None = None  # as uv's --prerelease takes it
    torch_backend: str | None = None
    uses_sources: bool = True
    pip_links: list[str] = field(default_factory=list)
    pip_no_index: bool = False
    binaries: Binaries = field(default_factory=Binaries)
    for_uv: Table = field(default_factory=dict)  # all else that uv's files say, and that uv may be told
    notes: list[str] = field(default_factory=list)  # on what is not applied

    @classmethod
    def read(cls, environ: Mapping[str, str]) -> Settings:
        settings = cls({name: value for name, value in environ.items() if _is_kept(name)})
        settings._add_uv_variables(environ)
        for path in uv_files(environ):
            with reading_settings(path):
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
        self.torch_backend = environ.get("UV_TORCH_BACKEND")
        self.uses_sources = not is_on(environ.get("UV_NO_SOURCES"))
        as_settings = {
            "no-binary": is_on(environ.get("UV_NO_BINARY")),
            "no-binary-package": environ.get("UV_NO_BINARY_PACKAGE", "").split(),
            "no-build": is_on(environ.get("UV_NO_BUILD")),
            "no-build-package": environ.get("UV_NO_BUILD_PACKAGE", "").split(),
            "no-build-isolation": is_on(environ.get("UV_NO_BUILD_ISOLATION")),
            "build-constraint-dependencies": environ.get("UV_BUILD_CONSTRAINT"),
        }
        self.binaries = _uv_binaries(as_settings)
        self.notes += notes_on(as_settings)

    def _add_uv_file(self, path: Path) -> None:
        table = read_uv_table(path)
        kept = {key: value for key, value in handed_on(table).items() if key not in _VARIABLE_FOR_UV_SETTING}
        self.for_uv = combine(self.for_uv, kept)
        self.notes += notes_on(table)
        table.update(table.get("pip", {}))  # we run `uv pip`, for which that section outranks the rest
        folder = path.absolute().parent
        self._add_uv_indexes(table, folder)
        self.binaries = _uv_binaries(table).then(self.binaries)
        self.prerelease = self.prerelease or table.get("prerelease")
        self.torch_backend = self.torch_backend or table.get("torch-backend")
        if table.get("no-sources"):
            self.uses_sources = False
        for setting, variable in _VARIABLE_FOR_UV_SETTING.items():
            if setting in table:
                self.environ.setdefault(variable, _as_variable(setting, table[setting], folder))

    def _add_uv_indexes(self, table: Mapping[str, Any], folder: Path) -> None:
        self.uv_indexes += indexes_in(table, folder)
        if "index-url" in table:
            self.uv_indexes.append(Index(locate(table["index-url"], folder), default=True))
        self.uv_indexes += [Index(locate(url, folder)) for url in table.get("extra-index-url", [])]
        self.find_links += [locate(link, folder) for link in table.get("find-links", [])]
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
        self.pip_indexes += [Index(url, default=True) for url in options.get("index-url", "").split()]
        self.pip_indexes += [Index(url) for url in options.get("extra-index-url", "").split()]
        self.pip_links = options.get("find-links", "").split()
        self.pip_no_index = is_on(options.get("no-index"))
        binaries = Binaries().with_only_binary(options.get("only-binary", ""))
        self.binaries = binaries.with_no_binary(options.get("no-binary", "")).then(self.binaries)
        self.notes += [f"pip's {option} is not applied to builds" for option in _PIP_BUILD_OPTIONS if option in options]


def _uv_binaries(table: Mapping[str, Any]) -> Binaries:
    """Read the settings of `uv sync`, which are switches and lists, and those of `uv pip`, which are pip's."""
    no_binary = _as_names(table.get("no-binary")) + table.get("no-binary-package", [])
    only_binary = _as_names(table.get("no-build")) + table.get("no-build-package", []) + table.get("only-binary", [])
    from_source = Binaries().with_no_binary(",".join(no_binary))
    as_wheels = Binaries().with_only_binary(",".join(only_binary))
    return Binaries(from_source.no_binary, as_wheels.only_binary)


def _as_names(setting: bool | list[str] | None) -> list[str]:
    if setting is True:
        return [ALL]
    return setting or []


def _is_kept(variable: str) -> bool:
    """Tell whether uv may see this variable. Of its own, it sees only those that cannot change a version."""
    if not variable.startswith("UV_"):
        return True
    return variable in _VARIABLE_FOR_UV_SETTING.values() or bool(_OTHER_KEPT_UV_VARIABLES.fullmatch(variable))


def _parse_indexes(text: str, *, default: bool) -> list[Index]:
    return [Index(url, name, default=default) for name, url in _INDEX_IN_VARIABLE.findall(text)]


def _as_variable(setting: str, value: Any, folder: Path) -> str:
    """Spell the value of one of uv's settings as its variable takes it."""
    if setting == "cache-dir":
        return locate(value, folder)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        separator = "," if setting == "no-proxy" else " "
        return separator.join(value)
    return str(value)
