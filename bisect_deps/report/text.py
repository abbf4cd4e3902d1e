"""Small helpers for plain text."""

from __future__ import annotations


def printable(text: str) -> str:
    """Replace control characters, so that other people's text cannot steer the terminal."""
    return "".join(_printable_character(character) for character in text)


def _printable_character(character: str) -> str:
    if character.isprintable() or character == "\n":
        return character
    if character == "\t":
        return " "
    return "?"


def counted(number: int, noun: str) -> str:
    """Put a number before a noun: "1 run", "2 runs"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number} {noun}s"


def duration(seconds: float) -> str:
    """Round a time for reading: "2.5 s", "45 s", "3 min"."""
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min"
