"""Fetches the pages of an index, over HTTP or from a folder, and decides what each answer means."""

from __future__ import annotations

import time
from http import HTTPStatus
from pathlib import Path

import httpx

from bisect_deps.index.listings import File, NotAListing, list_folder, parse_html, parse_json, read_page
from bisect_deps.index.replies import LOGIN_ADVICE, NETWORK_ADVICE
from bisect_deps.index.retries import LONGEST_WAIT, Outage, asked_wait
from bisect_deps.index.session import Session
from bisect_deps.index.uv import Uv
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import path_of
from bisect_deps.redaction import Redactor, without_login

PAUSES = (0.5, 1.0, 2.0)  # seconds between attempts, where the index asks for no wait
_NAP = 0.1  # seconds between looks at whether the command has ended
_MAY_PASS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)  # besides the server's errors


class LoginRefused(BisectError):
    """The index wants another login than we have."""


class Pages:
    """Lists the files on index pages. Several threads may use it at once."""

    def __init__(self, uv: Uv, redactor: Redactor) -> None:
        self._uv = uv
        self._session = Session(uv, redactor)

    def project_files(self, index: str, project: str) -> list[File]:
        """List a project's page. The list is empty if the index does not have the project."""
        if _is_remote(index):
            return self._remote_files(f"{index.rstrip('/')}/{project}/", index, project)
        return read_page(_as_path(index) / project / "index.html", project)

    def flat_files(self, place: str) -> list[File]:
        """List a flat index or a `--find-links`: one page or folder with the files of any project."""
        if _is_remote(place):
            return self._remote_files(place, place, None)
        path = _as_path(place)
        if path.is_dir():
            return list_folder(path)
        return read_page(path)

    def close(self) -> None:
        self._session.close()

    def _remote_files(self, url: str, index: str, project: str | None) -> list[File]:
        pauses = list(PAUSES)
        waited = 0.0
        while True:
            try:
                return self._files_in(self._session.get(url, index), index, project)
            except Outage as outage:
                if outage.wait and waited + outage.wait <= LONGEST_WAIT:
                    waited += outage.wait
                    self._sleep(outage.wait)
                elif pauses and not outage.wait:
                    self._sleep(pauses.pop(0))
                elif outage.status in self._uv.access.ignored_error_codes(index):
                    return []
                else:
                    raise _unreachable(url, outage) from None

    def _files_in(self, response: httpx.Response, index: str, project: str | None) -> list[File]:
        if response.is_success:
            return _parse(response, project)
        status = response.status_code
        cause = f"{status} {response.reason_phrase}"
        if response.is_server_error or status in _MAY_PASS:
            raise Outage(cause, status, asked_wait(response.headers))
        if status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE, *self._uv.access.ignored_error_codes(index)):
            return []
        # Indexes on object storage answer 403 for a project that they do not have.
        if status == HTTPStatus.FORBIDDEN and "Authorization" not in response.request.headers:
            return []
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise LoginRefused(f"the index refused the login: {response.url}: {cause}\n{LOGIN_ADVICE}")
        raise Outage(cause)

    def _sleep(self, seconds: float) -> None:
        """Wait in short naps, since a command that is interrupted waits for its threads."""
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            if self._uv.closed:
                raise BisectError("stopped")
            time.sleep(_NAP)


def _parse(response: httpx.Response, project: str | None) -> list[File]:
    page_url = str(response.url)  # after redirects
    try:
        if "json" in response.headers.get("content-type", ""):
            return parse_json(response.content, page_url)
        return parse_html(response.text, page_url, project)
    except NotAListing as error:
        raise Outage(f"the answer is no list of releases: {error}") from None


def _unreachable(url: str, outage: Outage) -> BisectError:
    message = f"the index cannot be reached: {without_login(url)}: {outage}"
    if outage.wait:
        return BisectError(
            f"{message}; the index says to wait {outage.wait:.0f} s more, and bisect-deps waits at most "
            f"{LONGEST_WAIT} s for one page. Run the command again later."
        )
    return BisectError(f"{message}\n{NETWORK_ADVICE}")


def _is_remote(place: str) -> bool:
    return place.lower().startswith(("http:", "https:"))


def _as_path(place: str) -> Path:
    if place.startswith("file:"):
        return path_of(place)
    return Path(place)
