"""Finds the login for an index's URL where uv looks for it: in the URL, netrc, uv's own store, and then keyring."""

from __future__ import annotations

import base64
import json
import netrc
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from bisect_deps.index.uv import Uv
from bisect_deps.model.errors import BisectError
from bisect_deps.redaction import Redactor, without_login


@dataclass(frozen=True)
class Login:
    user: str = field(repr=False)  # without a password, it is a token
    password: str = field(default="", repr=False)

    @property
    def encoded(self) -> str:
        """As an Authorization header spells it, after the word Basic."""
        return base64.b64encode(f"{self.user}:{self.password}".encode(errors="surrogateescape")).decode()

    def mask_in(self, redactor: Redactor) -> None:
        if self.password:
            redactor.add(self.password)
            redactor.add(self.encoded)


def mask_stored_logins(urls: Iterable[str | None], uv: Uv, redactor: Redactor) -> None:
    """Teach the redactor what `uv auth login` holds for these indexes, before any trial can print it."""
    for url in set(urls):
        if url and url.startswith(("http:", "https:")) and (login := _stored_by_uv(without_login(url), uv)):
            login.mask_in(redactor)


def find_login(url: str, environ: Mapping[str, str], uv: Uv | None = None) -> Login | None:
    """Return the login for a URL. With `uv`, those of `uv auth login` count too."""
    parts = urlsplit(url)
    user = unquote(parts.username or "")
    if parts.password:
        return Login(user, unquote(parts.password))
    if login := _from_netrc(parts.hostname or "", user, environ):
        return login
    if uv and (login := _stored_by_uv(url, uv)):
        return login
    # uv asks keyring for a user's name too only where the index always needs a login.
    may_ask_keyring = user or (uv and uv.access.always_authenticates(url))
    uses_keyring = environ.get("UV_KEYRING_PROVIDER") == "subprocess"
    if may_ask_keyring and uses_keyring and (login := _from_keyring(url, user, environ)):
        return login
    if user:
        return Login(user)
    return None


def _from_netrc(host: str, wanted_user: str, environ: Mapping[str, str]) -> Login | None:
    try:
        entry = netrc.netrc(environ.get("NETRC")).authenticators(host)
    except (OSError, UnicodeError, netrc.NetrcParseError):
        return None
    if not entry:
        return None
    user, _account, password = entry
    if wanted_user and user != wanted_user:
        return None
    return Login(user, password or "")


def _stored_by_uv(url: str, uv: Uv) -> Login | None:
    """Ask uv, which knows where its store is, and which of its logins are for this URL."""
    try:
        reply = uv.ask_for_login(url)
    except BisectError:  # as in a read-only home. uv's installs also pass over a store that they cannot open.
        return None
    if not reply.ok:
        return None
    for header in json.loads(reply.stdout)["headers"].get("Authorization", []):
        scheme, _, encoded = header.partition(" ")
        if scheme == "Basic":
            user, _, password = base64.b64decode(encoded).decode(errors="surrogateescape").partition(":")
            return Login(user, password)
    return None


def _from_keyring(url: str, user: str, environ: Mapping[str, str]) -> Login | None:
    """Ask the `keyring` program about the whole URL, and then about its host."""
    host = urlsplit(url).netloc.rpartition("@")[2]
    for service in (without_login(url), host):
        if user:
            lines = [user, *_ask_keyring([service, user], environ)]
        else:
            lines = _ask_keyring([service, "--mode", "creds"], environ)  # prints the user, and then the password
        if len(lines) >= 2:
            return Login(lines[0], lines[1])
    return None


def _ask_keyring(arguments: list[str], environ: Mapping[str, str]) -> list[str]:
    """Return the lines that `keyring get` prints, or none if it fails."""
    keyring = shutil.which("keyring", path=environ.get("PATH"))
    if not keyring:
        return []
    command = [keyring, "get", *arguments]
    answer = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False)
    if answer.returncode != 0:
        return []
    return answer.stdout.strip().splitlines()
