"""A pin's life in the user's files: its comment, an editor for each kind of file, and the patch."""
