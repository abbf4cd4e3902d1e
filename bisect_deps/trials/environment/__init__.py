"""The environment in which a trial runs: its files, its variables and what it imported.

`interface.py` says what a worker needs from an environment, and `venv.py` is the one kind that exists.
"""
