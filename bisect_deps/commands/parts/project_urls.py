"""The URLs in a release's metadata."""

from __future__ import annotations

from dataclasses import replace

from bisect_deps.installs.contents import Contents
from bisect_deps.installs.store import Store
from bisect_deps.model.packages import Package


def project_urls(package: Package, store: Store) -> list[tuple[str, str]]:
    package = replace(package, builds=None)  # the store fetches no build tools
    contents = store.fetch([package]).get(package)
    if not isinstance(contents, Contents):
        return []
    return urls_in(contents)


def urls_in(contents: Contents) -> list[tuple[str, str]]:
    """Return each URL, after its label."""
    urls = []
    for entry in contents.metadata.get_all("Project-URL") or []:
        label, _, url = str(entry).partition(",")
        urls.append((label, url.strip()))
    return [*urls, ("Homepage", str(contents.metadata["Home-page"]).strip())]
