"""Spells indexes and settings as the one configuration file that a run of uv is given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlsplit

from bisect_deps.index.access import Access
from bisect_deps.model.binaries import Binaries
from bisect_deps.model.packages import Indexes


@dataclass
class IndexEntries:
    """The `[[index]]` entries, in order. Their logins go in variables, so that no password is written to disk."""

    access: Access
    entries: list[dict[str, Any]] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)

    def add_all(self, indexes: Indexes, default_index: Callable[[], str]) -> None:
        if indexes.no_index:
            return
        urls = [*indexes.extra_index_urls]
        if indexes.index_url or indexes.last_resorts:
            # uv asks its default index last, so that is what the last of them must be.
            *earlier, last = [indexes.index_url or default_index(), *indexes.last_resorts]
            urls += earlier
            self._add(last, default=True)
        for url in urls:
            self._add(url)
        # A project's sources, or a file that uv reads itself, may lead it to these.
        for index in self.access.declared:
            if index.authenticate != "auto" or index.ignored_error_codes:
                self._add(self.access.url_for_uv(index.url), explicit=True)

    def add_logins(self, indexes: Indexes) -> None:
        """Let uv fetch a file's URL from these indexes, and seek no package in them."""
        for url in filter(None, (indexes.index_url, *indexes.extra_index_urls)):
            self._add(url, explicit=True)

    def _add(self, url: str, **role: bool) -> None:
        name = f"bisect-deps-{len(self.entries)}"
        parts = urlsplit(url)
        bare_url = url
        if "@" in parts.netloc:
            bare_url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
            prefix = "UV_INDEX_" + name.replace("-", "_").upper()
            self.variables[f"{prefix}_USERNAME"] = unquote(parts.username or "")
            if parts.password is not None:
                self.variables[f"{prefix}_PASSWORD"] = unquote(parts.password)

        declared = self.access.declaration_of(url)
        entry: dict[str, Any] = {"name": name, "url": bare_url, "authenticate": declared.authenticate, **role}
        if self.access.is_flat(url):
            entry["format"] = "flat"
        if declared.ignored_error_codes:
            entry["ignore-error-codes"] = sorted(declared.ignored_error_codes)
        self.entries.append(entry)


def binary_settings(binaries: Binaries) -> dict[str, list[str]]:
    """Return the entries for the `pip` table."""
    return {"no-binary": sorted(binaries.no_binary), "only-binary": sorted(binaries.only_binary)}


def as_toml(settings: dict[str, Any]) -> str:
    import tomlkit  # which is slow to import, and a diff of two locks never gets here

    return tomlkit.dumps(settings)
