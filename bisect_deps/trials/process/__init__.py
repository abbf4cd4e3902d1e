"""Starts the canary, reads its output, and ends every process that it started."""
