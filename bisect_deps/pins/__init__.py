"""Pins in the user's files: writing them, finding them again, and taking them out.

`files` chooses a file and opens it with one of the `editors`, each of which knows the syntax of one kind of file.
`edit` decides what to change, through any editor, and `comment` is the text above a pin. Nothing here writes to disk:
an editor holds the new content, and `patch` turns it into a diff.
"""
