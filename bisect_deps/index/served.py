"""Asks a server about a release's file, and for parts of it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import IO
from urllib.parse import urlsplit

import httpx

from bisect_deps.index.logins import Login, find_login
from bisect_deps.index.network import make_client
from bisect_deps.index.uv import Uv
from bisect_deps.model.packages import Indexes
from bisect_deps.redaction import without_login


class NotServed(Exception):
    """The server did not send what was asked for."""


@dataclass(frozen=True)
class Offer:
    size: int | None = None
    has_ranges: bool = False


class ServedFile:
    """One file, over a client that has the proxy, certificates and login for it."""

    def __init__(self, url: str, client: httpx.Client) -> None:
        self._url = without_login(url).partition("#")[0]
        self._client = client

    def offer(self) -> Offer:
        """Return what the server says of the file, without asking for any of it if it can."""
        try:
            with self._request("HEAD", self._url) as response:
                return Offer(_number(response.headers.get("Content-Length")), _has_ranges(response))
        except NotServed:  # a signed link may be good for GET alone
            return self.offer_by_trying()

    def offer_by_trying(self) -> Offer:
        """Ask for one byte. A server need not announce that it sends ranges."""
        with self._request("GET", self._url, {"Range": "bytes=0-0"}) as response:
            if response.status_code != HTTPStatus.PARTIAL_CONTENT:
                return Offer(_number(response.headers.get("Content-Length")))
            return Offer(_number(response.headers.get("Content-Range", "").rpartition("/")[2]), has_ranges=True)

    def part(self, start: int, end: int) -> bytes:
        with self._request("GET", self._url, {"Range": f"bytes={start}-{end - 1}"}) as response:
            if response.status_code != HTTPStatus.PARTIAL_CONTENT or len(response.read()) != end - start:
                raise NotServed("the server did not send the range")
            return response.content

    def metadata(self) -> bytes:
        """Return the file that PEP 658 puts beside it."""
        path, mark, query = self._url.partition("?")
        with self._request("GET", f"{path}.metadata{mark}{query}") as response:
            return response.read()

    def copy_to(self, stream: IO[bytes]) -> None:
        with self._request("GET", self._url) as response:
            stream.writelines(response.iter_raw())

    def _request(
        self, method: str, url: str, headers: Mapping[str, str] | None = None
    ) -> AbstractContextManager[httpx.Response]:
        return _checked(self._client.stream(method, url, headers=headers, follow_redirects=True))


@contextmanager
def open_served(url: str, uv: Uv, indexes: Indexes) -> Iterator[ServedFile]:
    """Connect to a file that these indexes list."""
    with make_client(url, uv.access.environ, headers={"Accept-Encoding": "identity"}) as client:
        if login := login_for_file(url, uv, indexes):
            client.auth = httpx.BasicAuth(login.user, login.password)
        yield ServedFile(url, client)


def login_for_file(url: str, uv: Uv, indexes: Indexes) -> Login | None:
    """Return the login of the index on the file's server, or else the file's own. No other server gets one."""
    places = [*indexes.extra_index_urls, indexes.index_url or "", *indexes.find_links]
    holder = next((place for place in places if _server_of(place) == _server_of(url)), url)
    return find_login(holder, uv.access.environ, uv)


def _server_of(url: str) -> tuple[str, str]:
    return urlsplit(without_login(url))[:2]


@contextmanager
def _checked(request: AbstractContextManager[httpx.Response]) -> Iterator[httpx.Response]:
    try:
        with request as response:
            yield response.raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise NotServed(str(error)) from None


def _has_ranges(response: httpx.Response) -> bool:
    return bool(response.headers.get("Accept-Ranges") == "bytes")


def _number(text: str | None) -> int | None:
    if text and text.isdecimal():
        return int(text)
    return None
