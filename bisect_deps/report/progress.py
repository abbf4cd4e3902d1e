"""Progress on stderr: a live view on a terminal, and plain lines anywhere else."""

from __future__ import annotations

import math
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from bisect_deps.model.events import Listener
from bisect_deps.model.results import Trial
from bisect_deps.report import words
from bisect_deps.report.text import counted, printable

if TYPE_CHECKING:
    from rich.console import RenderableType


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


class Progress(Listener):
    def __init__(self) -> None:
        self.running: dict[int, tuple[str, float]] = {}
        self.times: list[float] = []
        self.suspects: int | None = None
        self.runs_left = 0

    def say(self, text: str) -> None:
        print(printable(text), file=sys.stderr, flush=True)

    @property
    def outlook(self) -> str:
        if self.suspects is None:
            return ""
        text = f"{counted(self.suspects, 'suspect')} left, about {counted(self.runs_left, 'run')}"
        rounds = math.ceil(self.runs_left / max(len(self.running), 1))
        return text + (f" and {duration(rounds * statistics.fmean(self.times))} to go" if self.times else " to go")

    def working(self, what: str) -> None:
        self.say(what)

    def note(self, text: str) -> None:
        self.say(text if text.startswith("warning:") else f"note: {text}")

    def progress(self, suspects: int, runs_left: int) -> None:
        self.suspects, self.runs_left = suspects, runs_left

    def trial_started(self, number: int, description: str) -> None:
        self.running[number] = description, time.monotonic()
        self.announce(f"trial {number}: {description}" + (f" ({self.outlook})" if self.outlook else ""))

    def announce(self, text: str) -> None:
        self.say(text)

    def trial_finished(self, number: int, trial: Trial) -> None:
        self.running.pop(number, None)
        self.times.append(trial.seconds + trial.install_seconds)
        self.runs_left = max(self.runs_left - 1, 1)
        verdict = words.VERDICTS[trial.verdict] if trial.value is None else f"measures {trial.value:g}"
        source = "from the journal" if trial.reused else duration(self.times[-1])
        self.say(f"trial {number}: {trial.description} {verdict} ({source})")


@contextmanager
def live_progress() -> Iterator[Listener]:
    if not sys.stderr.isatty():
        yield Progress()
        return
    from rich.console import Console, Group
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    console, spinner = Console(stderr=True), Spinner("dots")

    class LiveProgress(Progress):
        activity = "starting"

        def say(self, text: str) -> None:
            console.print(Text(printable(text), "dim"), soft_wrap=True)

        def working(self, what: str) -> None:
            self.activity = what

        def announce(self, text: str) -> None:
            self.activity = "choosing the next trial"

        def view(self) -> RenderableType:
            rows = [
                f"trial {number}: {text} ({duration(time.monotonic() - began)})"
                for number, (text, began) in list(self.running.items())
            ]
            spinner.update(text=Text(printable("\n  ".join(rows) or self.activity)))
            return Group(spinner, Text(f"  {self.outlook}", "dim"))

    progress = LiveProgress()
    with Live(console=console, get_renderable=progress.view, transient=True, redirect_stdout=False):
        yield progress
