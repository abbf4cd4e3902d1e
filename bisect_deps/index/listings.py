"""Parses a listing of files: an index's page (PEP 691 JSON or PEP 503 HTML), or a folder."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from html.parser import HTMLParser
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from bisect_deps.model.errors import input_error
from bisect_deps.model.packages import normalise

# 2024-05-17T09:30:00.123Z
_UPLOAD_TIME = re.compile(
    r"(?P<seconds>\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(?P<fraction>\d+))?(?P<zone>[+-]\d\d:\d\d)?"
)
_ARCHIVES = (".whl", ".tar.gz", ".zip", ".tgz", ".tar.bz2", ".tar.xz", ".tar", ".egg", ".exe", ".msi", ".rpm")
_HEADING_OF_AN_INDEX = re.compile(r"links-for|simple-index|index-of")  # in text that went through `normalise`


class NotAListing(Exception):
    """A page is damaged, or is something else, such as a proxy's sign-in page. The message says which."""


@dataclass(frozen=True)
class File:
    """A wheel or source archive, as a listing describes it."""

    name: str
    url: str
    uploaded: datetime | None = None
    yanked: bool = False
    requires_python: str | None = None
    sha256: str | None = None
    size: int | None = None  # in bytes


def parse_json(content: bytes, page_url: str) -> list[File]:
    try:
        entries = json.loads(content)["files"]
        if not isinstance(entries, list):
            raise NotAListing("its `files` is not a list")
        return [_file_from_json(entry, page_url) for entry in entries]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise NotAListing(f"its JSON is damaged ({type(error).__name__}: {error})") from None


def parse_html(text: str, page_url: str, project: str | None = None) -> list[File]:
    """List a page's links. `project` is the one that the page must be about, where it is not a flat index."""
    page = _PageParser(page_url)
    try:
        page.feed(text)
        is_cut_off = page.is_cut_off()
        page.close()
    except (ValueError, AssertionError) as error:  # the second is html.parser's, for a broken `<![`
        raise NotAListing(f"its HTML is damaged ({error})") from None
    if is_cut_off:
        raise NotAListing("it is cut off")
    if any(file.name.endswith(_ARCHIVES) for file in page.files):
        return page.files
    if page.asks_for_password:
        raise NotAListing("it looks like a sign-in page")
    if project and (page.leads_on or not _is_page_without_releases(page.words, project)):
        raise NotAListing(f"it names no file of {project}, and may be a proxy's own page")
    return []


def list_folder(folder: Path) -> list[File]:
    """List a folder's own files. uv does not read an index.html among them."""
    return [File(name, (folder / name).absolute().as_uri()) for name in sorted(os.listdir(folder))]


def read_page(path: Path, project: str | None = None) -> list[File]:
    """List the links of an HTML file. One that does not exist has none."""
    if not path.is_file():
        return []
    try:
        return parse_html(path.read_text(errors="replace"), path.absolute().as_uri(), project)
    except NotAListing as error:
        raise input_error(str(path), None, f"is no list of releases: {error}") from None


def _is_page_without_releases(words: list[str], project: str) -> bool:
    """Tell an index's page for a project that has no files from a stranger's page, by what it shows."""
    if not words:
        return True
    if any(normalise(word) == project for word in words):
        return True
    return bool(_HEADING_OF_AN_INDEX.search(normalise("-".join(words))))


def _file_from_json(entry: Mapping[str, Any], page_url: str) -> File:
    name, url = entry["filename"], entry["url"]
    requires_python = entry.get("requires-python")
    if not all(isinstance(text, str) for text in (name, url, requires_python or "")):
        raise TypeError("a file's name, URL or requires-python is not text")
    if "://" not in url:
        url = urljoin(page_url, url)
    yanked = entry.get("yanked")  # a flag, or the reason, which may be empty
    hashes = entry.get("hashes") or {}
    return File(
        name,
        url,
        uploaded=_parse_upload_time(entry.get("upload-time")),
        yanked=bool(yanked) or yanked == "",
        requires_python=requires_python,
        sha256=hashes.get("sha256"),
        size=_size_in(entry),
    )


def _size_in(entry: Mapping[str, Any]) -> int | None:
    size = entry.get("size")
    if isinstance(size, int) and size > 0:
        return size
    return None


class _PageParser(HTMLParser):
    """Collects a page's links, and what tells a listing from any other page."""

    def __init__(self, page_url: str) -> None:
        super().__init__()
        self.base_url = page_url
        self.files: list[File] = []
        self.words: list[str] = []
        self.asks_for_password = False
        self.leads_on = False  # by a form or by itself, as a page of single sign-on does
        self._closes_links = False
        self._is_in_link = False

    def is_cut_off(self) -> bool:
        """Whether the text so far ends within a tag or a link. A missing `</html>` is valid, and proves nothing."""
        return self.rawdata.startswith("<") or (self._closes_links and self._is_in_link)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        href = attributes.get("href")
        if tag == "base":
            self.base_url = urljoin(self.base_url, href)
        elif tag == "a" and href:
            self.files.append(_file_from_link(urljoin(self.base_url, href), attributes))
            self._is_in_link = True
        elif tag == "input" and attributes.get("type") == "password":
            self.asks_for_password = True
        elif tag == "form" or (attributes.get("http-equiv") or "").lower() == "refresh":
            self.leads_on = True

    def handle_endtag(self, tag: str) -> None:
        self._is_in_link = False
        if tag == "a":
            self._closes_links = True

    def handle_data(self, data: str) -> None:
        self.words += data.split()


def _file_from_link(link: str, attributes: Mapping[str, str | None]) -> File:
    url, _, fragment = link.partition("#")
    sha256 = None
    if fragment.startswith("sha256="):
        sha256 = fragment.removeprefix("sha256=")
    return File(
        unquote(urlsplit(url).path.rpartition("/")[2]),
        url,
        uploaded=_parse_upload_time(attributes.get("data-upload-time")),
        yanked="data-yanked" in attributes,
        requires_python=attributes.get("data-requires-python"),
        sha256=sha256,
    )


def _parse_upload_time(text: str | None) -> datetime | None:
    """Parse an ISO 8601 time, which is in UTC unless it says otherwise."""
    match = _UPLOAD_TIME.match(text or "")
    if not match:
        return None
    # Python 3.10's `fromisoformat` takes no "Z", and only three or six digits after the point.
    microseconds = (match["fraction"] or "").ljust(6, "0")[:6]
    zone = match["zone"] or "+00:00"
    return datetime.fromisoformat(f"{match['seconds']}.{microseconds}{zone}")
