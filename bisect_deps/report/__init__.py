"""Views of one result: terminal, Markdown and JSON; and live progress."""
