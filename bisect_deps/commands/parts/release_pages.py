"""Finds a release's page for people, on an index whose layout is known."""

from __future__ import annotations

from dataclasses import replace
from urllib.parse import quote

from bisect_deps.index.releases import Releases
from bisect_deps.model.packages import Indexes, Package
from bisect_deps.redaction import without_login


def release_page(package: Package, releases: Releases) -> str | None:
    """Return the page, if the release came from uv's default index. Any other index has a layout of its own."""
    indexes = releases.uv.access.indexes_for(package.indexes, package.name)
    if indexes.no_index or releases.torch_indexes(package) or not releases.files_of(package):
        return None
    default = releases.uv.default_index.rstrip("/")
    if without_login(indexes.index_url or default).rstrip("/") != default or not default.endswith("/simple"):
        return None
    if _is_offered_elsewhere(package, indexes, releases):
        return None
    return f"{default.removesuffix('/simple')}/project/{package.name}/{quote(package.version)}/"


def _is_offered_elsewhere(package: Package, indexes: Indexes, releases: Releases) -> bool:
    """Whether an extra index or a --find-links has the release. Then the default index's may be a stranger's."""
    others = [Indexes(url, exclusive=True) for url in (*indexes.extra_index_urls, *indexes.last_resorts)]
    if indexes.find_links:
        others.append(Indexes(find_links=indexes.find_links, no_index=True, exclusive=True))
    return any(releases.files_of(replace(package, indexes=other)) for other in others)
