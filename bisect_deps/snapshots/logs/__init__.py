"""Reads CI logs as a stream: the install lines of pip, uv and Poetry, and printed freezes."""
