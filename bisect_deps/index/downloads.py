"""Downloads a release's file without uv, to learn what the index really serves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from bisect_deps.index.logins import find_login
from bisect_deps.index.network import make_client
from bisect_deps.index.uv import Uv
from bisect_deps.model.packages import Indexes
from bisect_deps.redaction import without_login

_FAULTS = (httpx.HTTPError, httpx.InvalidURL, OSError)


class Downloads:
    """Fetches files that these indexes list."""

    def __init__(self, uv: Uv, indexes: Indexes) -> None:
        self._environ = uv.access.environ
        self._index_urls: Sequence[str] = [*indexes.extra_index_urls, indexes.index_url or "", *indexes.find_links]

    def is_served(self, url: str) -> bool:
        """Whether the server begins to send the file."""
        try:
            with self._opened(url):
                return True
        except _FAULTS:
            return False

    def save(self, url: str, target: Path) -> bool:
        """Write the file, and return whether all of it came."""
        try:
            with self._opened(url) as response, target.open("wb") as stream:
                stream.writelines(response.iter_raw())
        except _FAULTS:
            return False
        return True

    @contextmanager
    def _opened(self, url: str) -> Iterator[httpx.Response]:
        auth = None
        if login := find_login(self._holder_of_login(url), self._environ):
            auth = httpx.BasicAuth(login.user, login.password)
        with (
            make_client(url, self._environ, headers={"Accept-Encoding": "identity"}) as client,
            client.stream("GET", without_login(url), auth=auth, follow_redirects=True) as response,
        ):
            yield response.raise_for_status()

    def _holder_of_login(self, url: str) -> str:
        """Return the URL of the index on the file's server, or else the file's own. No other server gets a login."""
        for index in self._index_urls:
            if _server_of(index) == _server_of(url):
                return index
        return url


def _server_of(url: str) -> tuple[str, str]:
    parts = urlsplit(without_login(url))
    return parts.scheme, parts.netloc
