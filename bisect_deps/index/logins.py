"""Finds the login for an index's URL where uv looks for it: in the URL, in netrc, and then in keyring."""

from __future__ import annotations

import netrc
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from bisect_deps.redaction import without_login


@dataclass(frozen=True)
class Login:
    user: str = field(repr=False)  # without a password, it is a token
    password: str = field(default="", repr=False)


def find_login(url: str, environ: Mapping[str, str]) -> Login | None:
    parts = urlsplit(url)
    user = unquote(parts.username or "")
    if parts.password:
        return Login(user, unquote(parts.password))
    if login := _from_netrc(parts.hostname or "", environ):
        return login
    if not user:
        return None
    if environ.get("UV_KEYRING_PROVIDER") == "subprocess":
        return Login(user, _password_in_keyring(url, user))
    return Login(user)


def _from_netrc(host: str, environ: Mapping[str, str]) -> Login | None:
    try:
        entry = netrc.netrc(environ.get("NETRC")).authenticators(host)
    except (OSError, netrc.NetrcParseError):
        return None
    if not entry:
        return None
    user, _account, password = entry
    return Login(user, password or "")


def _password_in_keyring(url: str, user: str) -> str:
    """Ask the `keyring` program about the whole URL, and then about its host. Return "" if it has no password."""
    keyring = shutil.which("keyring")
    if not keyring:
        return ""
    host = urlsplit(url).netloc.rpartition("@")[2]
    for service in (without_login(url), host):
        command = [keyring, "get", service, user]
        answer = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False)
        password = answer.stdout.strip()
        if answer.returncode == 0 and password:
            return password
    return ""
