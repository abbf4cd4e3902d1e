"""Requests a URL as uv does: each host has its own proxy, certificates and login, also after a redirect."""

from __future__ import annotations

import threading
from http import HTTPStatus
from urllib.parse import urlsplit

import httpx
from socksio import SOCKSError

from bisect_deps.index.logins import Login, find_login
from bisect_deps.index.network import make_client
from bisect_deps.index.retries import Outage
from bisect_deps.index.uv import Uv
from bisect_deps.model.errors import BisectError
from bisect_deps.redaction import Redactor, without_login

ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"
MOST_REDIRECTS = 10  # as in uv
# Some indexes hide a private project behind "not found".
_MAY_NEED_LOGIN = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)


class Session:
    """Several threads may use it at once. The redactor learns each login before it is sent."""

    def __init__(self, uv: Uv, redactor: Redactor) -> None:
        self._uv = uv
        self._redactor = redactor
        self._clients: dict[tuple[str, str], httpx.Client] = {}  # by scheme and host
        self._logins: dict[str, Login | None] = {}  # by index
        self._clients_lock = threading.Lock()
        self._logins_lock = threading.Lock()

    def get(self, url: str, index: str) -> httpx.Response:
        """Request a page of an index, whose URL may hold a login. Raise `Outage` if no answer comes."""
        url = without_login(url)
        first_origin = _origin(url)
        for _ in range(MOST_REDIRECTS + 1):
            if _origin(url) in (first_origin, _upgraded(first_origin)):
                response = self._get_with_login_for(index, url)
            else:
                response = self._get_with_login_for(url, url)
            if not response.next_request:
                return response
            url = str(response.next_request.url)
        raise Outage("too many redirects")

    def close(self) -> None:
        for client in list(self._clients.values()):
            client.close()

    def _get_with_login_for(self, index: str, url: str) -> httpx.Response:
        """Send a login at once if the user said so. Otherwise look for one only when the index needs it."""
        authenticate = self._uv.access.declaration_of(index).authenticate
        if authenticate == "never":
            return self._send(url, None)
        if authenticate == "always" or "@" in urlsplit(index).netloc:
            login = self._login_for(index)
            if not login:
                raise BisectError(
                    f'no login was found for {without_login(index)}, which has authenticate = "always"; '
                    "add one to ~/.netrc"
                )
            return self._send(url, login)
        response = self._send(url, None)
        if response.status_code in _MAY_NEED_LOGIN and (login := self._login_for(index)):
            return self._send(url, login)
        return response

    def _login_for(self, index: str) -> Login | None:
        with self._logins_lock:
            if index not in self._logins:
                login = find_login(index, self._uv.access.environ, self._uv)
                if login:
                    login.mask_in(self._redactor)
                self._logins[index] = login
            return self._logins[index]

    def _send(self, url: str, login: Login | None) -> httpx.Response:
        headers = {}
        if login:
            headers["Authorization"] = f"Basic {login.encoded}"
        try:
            return self._client_for(url).get(without_login(url), headers=headers, follow_redirects=False)
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            raise Outage(str(error) or type(error).__name__) from None
        except SOCKSError as error:  # which httpx lets through
            raise Outage(f"the proxy does not speak SOCKS5: {error}") from None

    def _client_for(self, url: str) -> httpx.Client:
        origin = _origin(url)
        with self._clients_lock:
            if origin not in self._clients:
                self._clients[origin] = make_client(url, self._uv.access.environ, headers={"Accept": ACCEPT})
            return self._clients[origin]


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.lower()


def _upgraded(origin: tuple[str, str]) -> tuple[str, str]:
    _scheme, host = origin
    return "https", host
