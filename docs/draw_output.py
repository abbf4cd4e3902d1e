"""Redraws output.svg from a real run of the README's example: uv run docs/draw_output.py, in the repository's root."""

import os
import re
import subprocess
import sys

from rich.console import Console
from rich.text import Text

EXAMPLE = "examples/removed-field"
command = [f"{EXAMPLE}/good.lock", f"{EXAMPLE}/bad.lock", "--canary", f"python {EXAMPLE}/canary.py", "--fresh"]
environ = {**os.environ, "FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "112"}
shown = subprocess.check_output([sys.executable, "-m", "bisect_deps", *command], env=environ, text=True)
console = Console(record=True, width=112)
console.print(Text.from_ansi(shown.replace(os.path.expanduser("~"), "~").rstrip()))
picture = console.export_svg(title="bisect-deps", unique_id="output")
with open("docs/output.svg", "w", encoding="utf-8") as stream:
    stream.write(re.sub(r"\s*@font-face \{.*?\}", "", picture, flags=re.DOTALL))  # so that it loads nothing
