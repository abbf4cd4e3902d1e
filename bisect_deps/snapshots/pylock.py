"""Reads a pylock.toml that is already parsed. For uv's own output, `resolution.read_resolution` does more."""

from bisect_deps.snapshots.formats.pylock import read_lock as read

__all__ = ["read"]
