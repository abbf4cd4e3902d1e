"""Where a GitHub server has its API, and which token is meant for it."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from bisect_deps.model.errors import BisectError

GITHUB = "github.com"
_CLOUD_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN")
_ENTERPRISE_TOKENS = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
TOKEN_VARIABLES = (*_CLOUD_TOKENS, *_ENTERPRISE_TOKENS)
_LOOPBACK = re.compile(r"localhost|::1|127(\.\d+){3}")
_GH_TIMEOUT = 30  # seconds, in which a keyring may ask to be unlocked


@dataclass(frozen=True)
class Server:
    api: str
    token: str | None = field(repr=False)


def server_for(host: str, environ: Mapping[str, str]) -> Server:
    """Return the API behind a web host. A pasted URL may name any host, so that alone earns it no token."""
    host = host.lower().removeprefix("www.")
    if api := environ.get("GITHUB_API_URL", "").rstrip("/"):
        _check_api(api, host, environ)
        host = urlsplit(api).netloc.removeprefix("api.")
        is_trusted = True
    else:
        api = f"https://api.{host}" if _is_cloud(host) else f"https://{host}/api/v3"
        is_trusted = host in (GITHUB, environ.get("GH_HOST", "").lower())

    variables: tuple[str, ...] = ()
    if is_trusted and _is_cloud(host):
        variables = _CLOUD_TOKENS
    elif is_trusted:
        variables = _ENTERPRISE_TOKENS
        if environ.get("GITHUB_API_URL"):  # as in a job on that server, whose own token has the usual name
            variables += _CLOUD_TOKENS
    for name in variables:
        if token := environ.get(name, "").strip():
            return Server(api, _checked(token, name))
    if token := _token_of_gh(host, environ):
        return Server(api, _checked(token, "the token of gh"))
    return Server(api, None)


@contextmanager
def tokens_withheld() -> Iterator[list[str]]:
    """Take the tokens out of the environment, so that no build, worker or canary inherits one. Yield them."""
    withheld = {name: os.environ.pop(name) for name in TOKEN_VARIABLES if name in os.environ}
    try:
        yield list(withheld.values())
    finally:
        os.environ.update(withheld)


def _is_cloud(host: str) -> bool:
    return host == GITHUB or host.endswith(".ghe.com")


def _check_api(api: str, host: str, environ: Mapping[str, str]) -> None:
    try:
        parts = urlsplit(api)
    except ValueError as error:
        raise BisectError(f"GITHUB_API_URL is not a URL: {error}") from None
    is_local = parts.scheme == "http" and _LOOPBACK.fullmatch(parts.hostname or "")
    if parts.scheme != "https" and not is_local:
        raise BisectError(f"GITHUB_API_URL must begin with https://, since a token is sent there; it is {api}")
    served = urlsplit(environ.get("GITHUB_SERVER_URL", "")).netloc.lower()
    if parts.netloc == f"api.{GITHUB}":
        served = GITHUB
    if served and served != host:
        raise BisectError(f"the run is on {host}, but GITHUB_API_URL is the API of {served}; unset it, or change it")


def _checked(token: str, source: str) -> str:
    """Refuse what cannot be a header, since httpx's own error would quote it."""
    if not re.fullmatch(r"[!-~]+", token):
        raise BisectError(f"{source} holds characters that no token has; look for a space or a line break in it")
    return token


def _token_of_gh(host: str, environ: Mapping[str, str]) -> str:
    """Return the token that gh has stored for a host. Given the variables, gh would hand those out for any host."""
    without_tokens = {name: value for name, value in environ.items() if name not in TOKEN_VARIABLES}
    command = ["gh", "auth", "token", f"--hostname={host}"]
    try:
        done = subprocess.run(
            command, env=without_tokens, stdin=subprocess.DEVNULL, capture_output=True, timeout=_GH_TIMEOUT, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace").strip()
