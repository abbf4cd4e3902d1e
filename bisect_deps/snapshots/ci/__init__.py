"""Sides that are a CI run, which may hold several jobs: GitHub's zip of logs, a run's URL, and `last-green`.

`pairing.py` settles which job each side means, from the lists that `archive.py` and `runs.py` make.
"""
