"""Opens a requirements file that another includes by its URL."""

from __future__ import annotations

from pathlib import Path
from urllib.parse import urljoin

from bisect_deps.model.packages import path_of
from bisect_deps.redaction import without_login
from bisect_deps.snapshots.document import Document
from bisect_deps.textfile import decode

_LARGEST_FILE = 64 << 20


def open_included(location: str, including: Document) -> Document:
    """Open what a `-r` or `-c` line names."""
    if location.startswith(("http://", "https://")):
        return _open_url(location)
    if location.startswith("file:"):
        return including.sibling(str(path_of(location)))
    return including.sibling(location)


def _open_url(url: str) -> Document:
    from bisect_deps.index.downloads import download  # which imports httpx

    def sibling(relative: str) -> Document:
        return _open_url(urljoin(url, relative))

    return Document(without_login(url), decode(download(url, _LARGEST_FILE)), Path.cwd(), sibling)
