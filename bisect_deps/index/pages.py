"""Fetches one project's page of an index, over HTTP or from a folder."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from bisect_deps.index.listings import File, list_local, parse_html, parse_json
from bisect_deps.index.logins import Login, find_login
from bisect_deps.index.network import make_client
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import path_of
from bisect_deps.redaction import without_login

ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"
PAUSES = (0.5, 1.0, 2.0)  # seconds between attempts


class _Outage(Exception):
    """A request failed in a way that may pass."""


class Pages:
    """Lists the files on index pages. Several threads may use it at once."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.environ = environ
        self._clients: dict[tuple[str, str], httpx.Client] = {}  # by scheme and host
        self._lock = threading.Lock()

    def files(self, place: str) -> list[File]:
        """List the files at a URL or path. The list is empty if the index does not have the page."""
        if place.startswith(("http:", "https:")):
            return self._remote_files(place)
        if place.startswith("file:"):
            return list_local(path_of(place))
        return list_local(Path(place))

    def close(self) -> None:
        for client in list(self._clients.values()):
            client.close()

    def _remote_files(self, url: str) -> list[File]:
        response = self._get_with_retries(without_login(url), find_login(url, self.environ))
        if response is None:
            return []
        page_url = without_login(str(response.url))  # after redirects
        try:
            if "json" in response.headers.get("content-type", ""):
                return parse_json(response.content, page_url)
            return parse_html(response.text, page_url)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise BisectError(f"the index's answer at {page_url} cannot be read: {error!r}") from None

    def _get_with_retries(self, url: str, login: Login | None) -> httpx.Response | None:
        for pause in PAUSES:
            try:
                return self._get(url, login)
            except _Outage:
                time.sleep(pause)
        try:
            return self._get(url, login)
        except _Outage as outage:
            raise BisectError(f"the index cannot be reached: {url}: {outage}") from None

    def _get(self, url: str, login: Login | None) -> httpx.Response | None:
        """Request a page once. Return None if the index does not have it."""
        auth = None
        if login:
            auth = httpx.BasicAuth(login.user, login.password)
        try:
            response = self._client_for(url).get(url, auth=auth)
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            raise _Outage(str(error) or type(error).__name__) from None

        status = response.status_code
        if response.is_success:
            return response
        if status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
            return None
        # Indexes on object storage answer 403 for a project that they do not have.
        if status == HTTPStatus.FORBIDDEN and not login:
            return None
        cause = f"{status} {response.reason_phrase}"
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise BisectError(f"the index refused the login: {url}: {cause}")
        raise _Outage(cause)

    def _client_for(self, url: str) -> httpx.Client:
        """Return the client for this URL's host. Each host has its own, since proxies and trust are set by host."""
        parts = urlsplit(url)
        origin = (parts.scheme, parts.netloc)
        with self._lock:
            if origin not in self._clients:
                self._clients[origin] = make_client(url, self.environ, headers={"Accept": ACCEPT})
            return self._clients[origin]
