"""Finished runs on disk, so that a command can resume, and the test of whether they still hold."""
