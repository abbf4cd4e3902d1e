"""Requests to GitHub's REST API: pages, redirects and rate limits."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

import httpx
from socksio import SOCKSError

from bisect_deps.index.network import make_client
from bisect_deps.index.retries import LONGEST_WAIT, asked_wait
from bisect_deps.index.settings import Settings
from bisect_deps.model.errors import BisectError
from bisect_deps.model.events import Listener
from bisect_deps.snapshots.ci.servers import Server
from bisect_deps.snapshots.packing import limited

MOST_PAGES = 10  # the API lists at most 1,000 runs for a search, and a matrix has at most 256 jobs
_MOST_REDIRECTS = 10
_PAUSES = (1, 2)  # seconds, after the server's own errors
_SECONDARY_LIMIT_WAIT = 60  # seconds, as the docs ask
_HEADERS = {
    "Accept": "application/vnd.github+json",
    "X-GitHub-Api-Version": "2022-11-28",
    "User-Agent": "bisect-deps",
    "Connection": "close",  # so that no socket stays open while the search runs
}
_HOW_TO_LOG_IN = "set GH_TOKEN, or run `gh auth login`"


class Api:
    """`subject` is, in each method, what an error is about."""

    def __init__(self, server: Server, listener: Listener) -> None:
        self.server = server
        self._listener = listener
        self._environ = Settings.read(os.environ).environ  # for the proxy and certificates
        self._clients: dict[tuple[str, bytes], httpx.Client] = {}  # by origin, since each loads certificates anew

    def get(self, path: str, subject: str) -> Any:
        with self._answer(self.server.api + path, subject) as response:
            return _json(response, subject)

    def listed(self, path: str, key: str, subject: str, **query: str) -> Iterator[Any]:
        """Yield the items under a key, page after page."""
        url = f"{self.server.api}{path}?{urlencode({**query, 'per_page': 100})}"
        for _ in range(MOST_PAGES):
            with self._answer(url, subject) as response:
                items = _json(response, subject)[key]
            yield from items
            if "next" not in response.links:
                return
            url = response.links["next"]["url"]

    def log(self, path: str, subject: str) -> Iterator[bytes]:
        with self._answer(self.server.api + path, subject, is_log=True) as response:
            yield from limited(response.iter_bytes(), subject)

    @contextmanager
    def _answer(self, url: str, subject: str, *, is_log: bool = False) -> Iterator[httpx.Response]:
        """Yield a successful response, after waiting out rate limits and short outages."""
        pauses = iter(_PAUSES)
        waited = 0.0
        while True:
            with self._redirected(url, subject) as response:
                if response.is_success:
                    yield response
                    return
                response.read()
            if wait := _wait_for_rate_limit(response):
                if waited + wait > LONGEST_WAIT:
                    raise self._rate_limited(subject, wait)
                self._listener.working(f"waiting {wait:.0f} s for GitHub's rate limit")
            elif response.is_server_error:
                wait = next(pauses, 0)
            if not wait:
                raise BisectError(f"{subject}: {self._refusal(response, is_log=is_log)}")
            waited += wait
            time.sleep(wait)

    @contextmanager
    def _redirected(self, url: str, subject: str) -> Iterator[httpx.Response]:
        token = self.server.token
        try:
            for _ in range(_MOST_REDIRECTS):
                if _origin(url) != _origin(self.server.api):
                    token = None
                headers = {}
                if token:
                    headers["Authorization"] = f"Bearer {token}"
                with self._client_for(url).stream("GET", url, headers=headers, follow_redirects=False) as response:
                    if not response.next_request:
                        yield response
                        return
                # A renamed repository answers 301. A log answers 302, with a signed URL that needs no token.
                if response.status_code == HTTPStatus.FOUND:
                    token = None
                url = str(response.next_request.url)
        except (httpx.HTTPError, httpx.InvalidURL, OSError, SOCKSError) as error:
            raise BisectError(f"{subject}: cannot be fetched: {str(error) or type(error).__name__}") from None
        raise BisectError(f"{subject}: cannot be fetched: too many redirects")

    def _client_for(self, url: str) -> httpx.Client:
        origin = _origin(url)
        if origin not in self._clients:
            self._clients[origin] = make_client(url, self._environ, headers=_HEADERS)
        return self._clients[origin]

    def _rate_limited(self, subject: str, wait: float) -> BisectError:
        then = datetime.fromtimestamp(time.time() + wait, timezone.utc)
        message = f"{subject}: GitHub's rate limit is used up; try again after {then:%H:%M} UTC"
        if not self.server.token:
            message += f". The limit is higher with a token: {_HOW_TO_LOG_IN}"
        return BisectError(message)

    def _refusal(self, response: httpx.Response, *, is_log: bool) -> str:
        status = response.status_code
        answer = f"{response.url.host} answered {status} {response.reason_phrase}"
        if status == HTTPStatus.GONE or (is_log and status == HTTPStatus.NOT_FOUND):
            return f"the log has expired or was deleted ({answer}); give the run's date as the side instead"
        if status not in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            return answer
        if not self.server.token:
            return (
                f"{answer}. Logs and private repositories need a token, and none was found for this server: "
                f"{_HOW_TO_LOG_IN}"
            )
        if status == HTTPStatus.UNAUTHORIZED:
            return f"{answer}; the token is wrong or has expired, so replace it"
        return f"{answer}; check the name, and that the token may read the repository's Actions (actions: read)"


def _wait_for_rate_limit(response: httpx.Response) -> float:
    """Return the seconds to wait, or 0 if the response is not about a rate limit."""
    if response.status_code not in (HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS):
        return 0
    if asked := asked_wait(response.headers):
        return asked
    reset = response.headers.get("x-ratelimit-reset", "")
    if response.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(int(reset) - time.time(), 0) + 1
    if response.status_code == HTTPStatus.TOO_MANY_REQUESTS or "rate limit" in response.text.lower():
        return _SECONDARY_LIMIT_WAIT
    return 0


def _json(response: httpx.Response, subject: str) -> Any:
    response.read()
    try:
        return response.json()
    except ValueError:
        raise BisectError(f"{subject}: {response.url.host} did not answer with JSON; check GITHUB_API_URL") from None


def _origin(url: str) -> tuple[str, bytes]:
    parsed = httpx.URL(url)
    return parsed.scheme, parsed.netloc
