"""Functions of values: the text of a failure and listings of files go in, and clues come out."""
