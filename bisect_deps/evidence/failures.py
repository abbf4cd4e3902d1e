"""Finds the failure in a run's output, and reduces it to what stays the same from run to run."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from bisect_deps.model.readings import FailureKind, Signature

_EXCEPTION = re.compile(r"((?:[A-Za-z_]\w*\.|<locals>\.)*[A-Za-z_]\w*)(?::\s*(.*))?")
_NAMED_LIKE_ONE = re.compile(r"(Error|Exception|Warning|Exit|Interrupt|Failed|Timeout|NotFound|Group)$")
_FRAME = re.compile(r'\s*File "([^"]+)", line \d+')
_PYTEST_FRAME = re.compile(r"(\S.*\.py):\d+:( in \S+| \w+)?\s*")
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
_ERROR_WORDS = re.compile(r"(?i)error|fail|fatal|panic|abort|exception|cannot|not found|mismatch|segmentation")
_VOLATILE = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.,+Z-]*|\b\d\d?:\d\d:\d\d[\d.,]*", "<time>"),
        (r"""(?<=['"(])/[^'"()\n]+(?=['")])|(?<![\w.])(\.{0,2}|~)(/[^\s/'":,()]+)+/?""", "<path>"),
        (r"(?i)\b0x[0-9a-f]+|\b[0-9a-f]{8}-[0-9a-f-]{27}|\b(?=[a-f]*\d)[0-9a-f]{8,}\b|\btmp\w{6,}", "<id>"),
        (
            r"(?i)\b(pid|process|thread|worker|rank|port|line|gpu|device|cuda|trial|attempt)([\s=:#(\[-]*)\d+",
            r"\1\2<n>",
        ),
        (r"-?\d+(\.\d+)+\w*([+-]\w+)?|\b\d+ ?(ns|us|ms|s|sec|seconds|minutes)\b|\d{4,}", "<n>"),
    )
]


@dataclass
class Frame:
    file: str
    line: str = ""  # the source, where it is shown


@dataclass
class Raised:
    kind: str
    message: str
    frames: list[Frame] = field(default_factory=list)

    @property
    def text(self) -> str:
        if self.message:
            return f"{self.kind}: {self.message}"
        # A bare assertion is told from another by its source.
        return f"{self.kind} at `{self.frames[-1].line}`" if self.frames and self.frames[-1].line else self.kind


def steady(text: str) -> str:
    """Without addresses, paths, pids, times, versions and measurements."""
    for pattern, replacement in _VOLATILE:
        text = pattern.sub(replacement, text)
    return " ".join(text.split())


def exception_chain(output: str) -> list[Raised]:
    """The exception that ended the run, led by those that caused it."""
    lines = [line[:2000].rstrip() for line in re.split(r"\r?\n|\r", output)]
    # Tests may run in any order, so the choice between several failures must not depend on it.
    chains = sorted(_pytest_chains(lines), key=lambda chain: steady(chain[-1].text))
    return chains[0] if chains else _last_python_chain(list(map(_unboxed, lines)))


def _unboxed(line: str) -> str:
    """A line of a traceback that rich has drawn in a box, as Python would print it."""
    if line.startswith("╭") and "Traceback" in line:
        return "Traceback (most recent call last):"
    if frame := re.match(r"│ (\S.*\.py):(\d+) in\b", line):
        return f'  File "{frame[1]}", line {frame[2]}'
    if source := re.match(r"│ ❱ +\d+ (.*)", line):
        return "    " + source[1].replace("│", " ").strip()
    return "" if line.startswith(("│", "╰")) else line


def _last_python_chain(lines: list[str]) -> list[Raised]:
    chain: list[Raised] = []
    linked, position = False, 0
    while position < len(lines):
        line, position = lines[position], position + 1
        linked = linked or any(marker in line for marker in _CHAINED)
        start = line.find("Traceback (most recent call last):")
        if start < 0 and _FRAME.fullmatch(line):  # a syntax error in the script itself has no heading
            start, position = 0, position - 1
        if start < 0:
            continue
        ignored = position > 1 and "Exception ignored" in lines[position - 2]
        # Launchers and loggers put a prefix before every line; exception groups put a bar.
        prefix = line[:start].replace("+ Exception Group ", "| ")
        raised, position = _read_traceback(lines, position, prefix)
        if raised and not ignored:
            chain, linked = [*chain, raised] if linked else [raised], False
    return chain


def _read_traceback(lines: list[str], position: int, prefix: str) -> tuple[Raised | None, int]:
    frames: list[Frame] = []
    shape = re.compile(re.sub(r"\d+", r"\\d+", re.escape(prefix.rstrip())) + " ?" if prefix else "")

    def bare(line: str) -> str:
        match = shape.match(line)
        return line[match.end() :] if match and not prefix.isspace() else line.removeprefix(prefix)

    for number in range(position, len(lines)):
        line = bare(lines[number])
        if frame := _FRAME.match(line):
            frames.append(Frame(frame[1]))
        elif line.startswith(" "):
            if frames and not frames[-1].line:
                frames[-1].line = line.strip()
        elif match := _EXCEPTION.fullmatch(line):
            message = match[2] or ""
            if line.endswith(":"):  # the message goes on below
                below = next(filter(None, (bare(each).strip() for each in lines[number + 1 : number + 4])), "")
                message = f"{message} {below}".strip()
            return Raised(match[1], message, frames), number + 1
        elif "Traceback (most recent" in line:
            return None, number
    return None, len(lines)


def _pytest_chains(lines: list[str]) -> list[list[Raised]]:
    chains: list[list[Raised]] = []
    chain: list[Raised] = []
    frames: list[Frame] = []
    source, explaining = "", False
    for number, line in enumerate(lines):
        if re.fullmatch(r"_+ \S.* _+|=+ .* =+", line) and set(line) != {"_", " "}:
            chain, frames = [], []
        elif frame := _PYTEST_FRAME.fullmatch(line):
            # The short style names a frame before its source, and the long style after it.
            short = (frame[2] or "").startswith(" in ")
            owner = chain[-1].frames if chain and frame[2] and not short else frames
            owner.append(Frame(frame[1], "".join(lines[number + 1 : number + 2]).strip() if short else source))
        elif line.startswith("> "):
            source = line[1:].strip()
        if line.startswith("E  ") and not explaining:
            text = line[1:].strip()
            match = _EXCEPTION.fullmatch(text)
            if match and (_NAMED_LIKE_ONE.search(match[1]) or (match[2] and "." in match[1])):
                raised = Raised(match[1], match[2] or "", frames)
            elif any(_FRAME.match(each[1:]) for each in lines[max(number - 2, 0) : number + 1]):
                continue  # the place of a syntax error, which is named further down
            else:
                raised = Raised("AssertionError" if text.startswith("assert") else "Failed", text, frames)
            chains += [] if chain else [chain]
            chain.append(raised)
            frames = []
        explaining = line.startswith("E ") or line == "E"
    summary = (re.fullmatch(r"(?:FAILED|ERROR) \S+\.py\S* - (?:([\w.]+): )?(.*)", line) for line in lines)
    return chains or [[Raised(match[1] or "AssertionError", match[2])] for match in summary if match]


def exception_signature(output: str) -> Signature | None:
    chain = exception_chain(output)
    if not chain:
        return None
    last, root = chain[-1], chain[0]
    # A wrapper such as "the engine failed to start" is the same whatever went wrong beneath it.
    key = " <- ".join(steady(each.text.replace(each.kind, each.kind.rpartition(".")[2], 1)) for each in (last, root))
    message = last.text if last.text == root.text else f"{last.text} (from {root.text})"
    return Signature(FailureKind.EXCEPTION, message, key)


def last_words(output: str) -> str:
    """With no traceback: the last line that speaks of an error, or else the last that is no warning."""
    lines = [line.strip() for line in re.sub(r"(?mi)^.*warning.*\n( .*\n)?", "", output[-8000:]).splitlines()]
    lines = [line[:300] for line in lines if line][-30:]
    return next((line for line in reversed(lines) if _ERROR_WORDS.search(line)), "".join(lines[-1:]))
