"""What `cache` prints."""

from __future__ import annotations

from bisect_deps.model.sizes import Cache, size_in_words
from bisect_deps.report.text import printable


def cache_table(cache: Cache) -> str:
    lines = []
    if cache.freed is not None:
        lines.append(f"Removed {size_in_words(cache.freed)}.")
    lines.append(f"{printable(str(cache.folder))} holds {size_in_words(cache.size)} of bisect-deps' files:")
    for name, amount in ("journals", cache.journals), ("log folders", cache.logs), ("workspaces", cache.workspaces):
        lines.append(f"  {name:12}{amount.count:6}{size_in_words(amount.size):>11}")
    if cache.running:
        lines.append(f"Searches running: {cache.running}. Their workspaces, and all journals and logs, stay meanwhile.")
    elif cache.size and cache.freed is None:
        lines.append("`bisect-deps cache --clear` removes them. A search then starts afresh.")
    lines.append("Downloads are in uv's own cache, which `uv cache clean` empties.")
    return "\n".join(lines)
