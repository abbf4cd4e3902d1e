"""Downloads files without uv: a release's, to learn what the index really serves, and included requirements."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import httpx

from bisect_deps.index.logins import Login, find_login
from bisect_deps.index.network import make_client
from bisect_deps.index.served import login_for_file
from bisect_deps.index.settings import Settings
from bisect_deps.index.uv import Uv
from bisect_deps.model.errors import input_error
from bisect_deps.model.packages import Indexes
from bisect_deps.redaction import without_login

_FAULTS = (httpx.HTTPError, httpx.InvalidURL, OSError)


class Downloads:
    """Fetches files that these indexes list."""

    def __init__(self, uv: Uv, indexes: Indexes) -> None:
        self._uv = uv
        self._indexes = indexes

    def is_served(self, url: str) -> bool:
        """Whether the server begins to send the file."""
        try:
            with self._opened(url):
                return True
        except _FAULTS:
            return False

    def size_of(self, url: str) -> int | None:
        """Return the file's size in bytes, if the server tells it without sending the file."""
        try:
            with self._opened(url, "HEAD") as response:
                return int(response.headers.get("Content-Length", ""))
        except (*_FAULTS, ValueError):
            return None

    def save(self, url: str, target: Path) -> bool:
        """Write the file, and return whether all of it came."""
        try:
            with self._opened(url) as response, target.open("wb") as stream:
                stream.writelines(response.iter_raw())
        except _FAULTS:
            return False
        return True

    def _opened(self, url: str, method: str = "GET") -> AbstractContextManager[httpx.Response]:
        environ = self._uv.access.environ
        return _stream(url, login_for_file(url, self._uv, self._indexes), environ, method)


def download(url: str, most_bytes: int) -> bytes:
    """Fetch a small file that a requirements file includes, with the proxy and certificates that uv would use."""
    name = without_login(url)
    environ = Settings.read(os.environ).environ
    content = bytearray()
    try:
        with _stream(url, find_login(url, environ), environ) as response:
            for block in response.iter_bytes():
                content += block
                if len(content) > most_bytes:
                    raise input_error(name, None, f"is larger than {most_bytes >> 20} MiB")
    except httpx.HTTPStatusError as error:
        answer = error.response
        raise input_error(name, None, f"the server answered {answer.status_code} {answer.reason_phrase}") from None
    except _FAULTS as error:
        raise input_error(name, None, f"cannot be fetched: {str(error) or type(error).__name__}") from None
    return bytes(content)


@contextmanager
def _stream(url: str, login: Login | None, environ: Mapping[str, str], method: str = "GET") -> Iterator[httpx.Response]:
    auth = httpx.BasicAuth(login.user, login.password) if login else None
    with (
        make_client(url, environ, headers={"Accept-Encoding": "identity"}) as client,
        client.stream(method, without_login(url), auth=auth, follow_redirects=True) as response,
    ):
        yield response.raise_for_status()
