"""How a cap is spelled."""

from __future__ import annotations

import re

from packaging.version import Version


def cap_below(version: str) -> str:
    """Return the cap that keeps out this release and all later ones, such as "<8.4" for 8.4.0."""
    public = Version(version).public
    if re.fullmatch(r"[\d.!]+", public):  # and not, say, 2.0rc1
        public = re.sub(r"(\.0+)+$", "", public)
    return f"<{public}"
