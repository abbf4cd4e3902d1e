"""Whether a word already names something, which then comes before any meaning that we give the word."""

from __future__ import annotations

import os
import re

from bisect_deps.git import ask_git

_COULD_BE_REF = re.compile(r"\w[\w./+-]*")


def names_file_or_branch(word: str) -> bool:
    """Whether a file, a folder, a branch or a tag has this name."""
    if os.path.lexists(word):
        return True
    return bool(_COULD_BE_REF.fullmatch(word) and ask_git("rev-parse", "--verify", "--quiet", word))
