"""Finds what the user left out: the sides, and the requirements that a contributor would install."""
