"""Functions of values: the text of a failure and listings of files go in, and clues come out.

Nothing here opens a file or starts a process. `clues.find_clues` weighs the changes, `locating.locate` guesses the
first bad release, and `consumers.find_consumer` names the package that relied on the old behaviour.
"""
