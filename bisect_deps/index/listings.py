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

# 2024-05-17T09:30:00.123Z
_UPLOAD_TIME = re.compile(
    r"(?P<seconds>\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(?P<fraction>\d+))?(?P<zone>[+-]\d\d:\d\d)?"
)


@dataclass(frozen=True)
class File:
    """A wheel or source archive, as a listing describes it."""

    name: str
    url: str
    uploaded: datetime | None = None
    yanked: bool = False
    requires_python: str | None = None
    sha256: str | None = None


def parse_json(content: bytes, page_url: str) -> list[File]:
    return [_file_from_json(entry, page_url) for entry in json.loads(content)["files"]]


def parse_html(text: str, page_url: str) -> list[File]:
    parser = _LinkParser(page_url)
    parser.feed(text)
    return parser.files


def list_local(place: Path) -> list[File]:
    """List the links of an HTML file or of a folder's index.html, or else the folder's own files."""
    if not place.is_dir():
        return _links_in(place)
    if linked := _links_in(place / "index.html"):
        return linked
    return [File(name, (place / name).absolute().as_uri()) for name in os.listdir(place)]


def _links_in(page: Path) -> list[File]:
    if not page.is_file():
        return []
    return parse_html(page.read_text(errors="replace"), page.absolute().as_uri())


def _file_from_json(entry: Mapping[str, Any], page_url: str) -> File:
    name, url = entry["filename"], entry["url"]
    if "://" not in url:
        url = urljoin(page_url, url)
    yanked = entry.get("yanked")  # a flag, or the reason, which may be empty
    hashes = entry.get("hashes") or {}
    return File(
        name,
        url,
        uploaded=_parse_upload_time(entry.get("upload-time")),
        yanked=bool(yanked) or yanked == "",
        requires_python=entry.get("requires-python"),
        sha256=hashes.get("sha256"),
    )


class _LinkParser(HTMLParser):
    def __init__(self, page_url: str) -> None:
        super().__init__()
        self.base_url = page_url
        self.files: list[File] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        href = attributes.get("href")
        if tag == "base":
            self.base_url = urljoin(self.base_url, href)
        elif tag == "a" and href:
            self.files.append(_file_from_link(urljoin(self.base_url, href), attributes))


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
