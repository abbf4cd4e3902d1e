"""Resolves edited files in a scratch copy, with the tool that the project itself uses."""
