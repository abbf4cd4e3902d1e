"""The environment in which a trial runs: its files, its variables and what it imported."""
