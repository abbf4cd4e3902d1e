"""Joins the other packages: it reads the sides, serves the search's requests, and turns its answer into a result."""
