"""The ways in which a program may print a secret: escaped, quoted, encoded, or wrapped over lines."""

from __future__ import annotations

import base64
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

SHORTEST_WRAPPED = 8  # a shorter text could be the end of one line and the start of the next by chance

# Every repeat here is bounded, so that a search takes linear time.
_WRAP = re.compile(r"\r?\n[ \t]{0,40}")
_BACKSLASHES = r"\\{1,8}"  # each repr of a repr doubles them
_PADDING = r"(?:[A-Za-z0-9+/]?={1,2})?"
_OTHER_NAMES = {
    "\n": [rf"{_BACKSLASHES}n"],
    "\r": [rf"{_BACKSLASHES}r"],
    "\t": [rf"{_BACKSLASHES}t"],
    " ": [r"\+"],
    # A shell writes '"'"' or '\'', and SQL writes ''.
    "'": [r"""(?:\\{0,8}'\\{0,8}"){2}\\{0,8}'""", r"(?:\\{0,8}'){2,3}", "&apos;"],
    '"': ['""', "&quot;"],
    "&": ["&amp;"],
    "<": ["&lt;"],
    ">": ["&gt;"],
}


@dataclass(frozen=True)
class Spelling:
    """A text to look for, with any of its characters escaped."""

    text: str
    is_base64: bool = False

    @cached_property
    def anchor(self) -> str:
        """The longest part that no escaping changes. Looking for it first saves most searches."""
        return max(re.split(r"[^A-Za-z0-9]", self.text), key=len)

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        parts = []
        for character, run in groupby(self.text):
            count = len(list(run))
            if character == "\\":  # as one part, or there would be many ways to share out a row of backslashes
                parts.append(rf"(?:\\{{{count},{8 * count}}}|(?:%(?:25)?5[Cc]){{{count}}})")
            else:
                parts += [_pattern_for(character)] * count
        between = ""
        if len(self.text) >= SHORTEST_WRAPPED:
            between = f"(?:{_WRAP.pattern})?"
        pattern = between.join(parts)
        if self.is_base64:
            pattern += _PADDING
        return re.compile(pattern)

    def may_continue(self, ending: str) -> bool:
        """Whether an unwrapped text ends in the start of this one, so that the next line may hold the rest."""
        if len(self.text) < SHORTEST_WRAPPED:
            return False
        start = ending.find(self.text[0], -len(self.text))
        while start >= 0 and not self.text.startswith(ending[start:]):
            start = ending.find(self.text[0], start + 1)
        return start >= 0


def spellings_of(secret: str) -> set[Spelling]:
    """Return the secret itself, and what it becomes inside any base64, such as that of `user:secret`."""
    spellings = {Spelling(secret)}
    data = _as_bytes(secret)
    for bytes_before in range(3):  # base64 takes three bytes at a time
        # A character holds six bits. Those at the ends that share bits with the secret's neighbours are left out.
        first = (8 * bytes_before + 5) // 6
        end = 8 * (bytes_before + len(data)) // 6
        for encode in base64.b64encode, base64.urlsafe_b64encode:
            spellings.add(Spelling(encode(bytes(bytes_before) + data)[first:end].decode(), is_base64=True))
    return spellings


def unwrapped(text: str) -> str:
    return _WRAP.sub("", text)


def _pattern_for(character: str) -> str:
    """Match a character as it is, or as Python, JSON, a shell, a URL or XML writes it."""
    if character.isascii() and character.isalnum():
        return character
    data, number = _as_bytes(character), ord(character)
    utf_16 = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    by_number = [
        "".join(f"%(?:25)?{byte:02x}" for byte in data),
        "".join(f"{_BACKSLASHES}(?:x{byte:02x}|{byte:03o})" for byte in data),
        "".join(f"{_BACKSLASHES}u{unit}" for unit in utf_16),
        f"&#(?:0?{number}|x{number:x});",
    ]
    if not character.isascii():
        by_number.append(f"{_BACKSLASHES}(?:x{number:02x}|U{number:08x})")
    in_any_case = f"(?i:{'|'.join(by_number)})"
    plain = f"(?:{_BACKSLASHES})?{re.escape(character)}"
    return f"(?:{'|'.join([in_any_case, *_OTHER_NAMES.get(character, []), plain])})"


def _as_bytes(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")  # a variable may hold bytes that are not UTF-8
    except UnicodeEncodeError:
        return text.encode(errors="replace")
