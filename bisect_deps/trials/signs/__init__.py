"""What a run shows besides its output: where its Pythons stopped, the files that it opened, and its plugins.

`watching.py` is what a worker uses. `witness.py` runs inside the trial, and `opened.py` watches from outside.
"""
