"""Runs the `console` blocks of a page, and compares what they print with what the page shows.

In the output, a line of `...` stands for any lines, and `...` within a line for any text. A command has to exit 0,
unless the next one is `echo $?`.
"""

import re
import subprocess
from dataclasses import dataclass

BLOCK = re.compile(r"^```console\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)  # it goes on after a backslash


@dataclass
class Step:
    command: str
    shown: str
    exit_code: int = 0


def steps_in(text):
    steps = []
    for block in BLOCK.findall(text):
        _, *parts = COMMAND.split(block)
        for command, shown in zip(parts[::2], parts[1::2], strict=True):
            if command == "echo $?":
                steps[-1].exit_code = int(shown)
            else:
                steps.append(Step(command, shown))
    return steps


def matches(shown, printed):
    pattern = ""
    for line in shown.splitlines():
        if line.strip() == "...":
            pattern += r"(?:.*\n)*?"
        else:
            pattern += ".*".join(map(re.escape, line.rstrip().split("..."))) + r" *\n"
    return re.fullmatch(pattern, printed) is not None


def check(step):
    done = subprocess.run(
        ["bash", "-c", step.command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )
    assert matches(step.shown, done.stdout), f"$ {step.command}\n{done.stdout}"
    assert done.returncode == step.exit_code, f"$ {step.command}\n{done.stdout}"
