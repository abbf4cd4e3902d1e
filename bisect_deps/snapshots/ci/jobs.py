"""The jobs of a run, and how one of them is chosen."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from bisect_deps.model.errors import BisectError

_LONGEST_NAME_IN_ZIP = 90
_MOST_LISTED = 40


@dataclass(frozen=True)
class Job:
    name: str
    side: str  # the word that names this job and no other
    blocks: Callable[[], Iterator[bytes]]  # of its log
    failed: Callable[[], bool]

    @property
    def key(self) -> str:
        return key_of(self.name)


@dataclass(frozen=True)
class Run:
    side: str  # without a job's name
    jobs: Sequence[Job]

    def named(self, name: str) -> Job:
        """Return the job of this name, or else the only one whose name holds it."""
        found = [job for job in self.jobs if job.name == name] or self.matching(name)
        if not found:
            raise self.question(f"has no job named {name!r}", self.jobs)
        if len(found) > 1:
            raise self.question(f"has {len(found)} jobs that match {name!r}", found)
        return found[0]

    def matching(self, name: str) -> list[Job]:
        key = key_of(name)
        return [job for job in self.jobs if job.key == key] or [job for job in self.jobs if key in job.key]

    def partners(self, other: Job) -> list[Job]:
        """Return the jobs that have the name of another run's job."""
        same = [job for job in self.jobs if job.name == other.name]
        return same or [job for job in self.jobs if job.key == other.key]

    def only(self, jobs: Sequence[Job]) -> Job:
        if len(jobs) > 1:
            raise self.question(f"holds {len(self.jobs)} jobs", jobs)
        return jobs[0]

    def question(self, trouble: str, choices: Sequence[Job]) -> BisectError:
        lines = [f"{self.side} {trouble}; give one of these in its place:"]
        for job in choices[:_MOST_LISTED]:
            line = f"  {shlex.quote(job.side)}"
            if not job.side.endswith(f"#{job.name}"):
                line += f"  # {job.name}"
            lines.append(line)
        if len(choices) > _MOST_LISTED:
            lines.append(f"  and {len(choices) - _MOST_LISTED} more: add # and a part of the job's name")
        return BisectError("\n".join(lines))


def key_of(name: str) -> str:
    """Spell a job's name alike for the API and for a zip, which cuts it short and has no room for some characters."""
    in_zip = re.sub(r'[/\\:*?"<>|]', "", name)[:_LONGEST_NAME_IN_ZIP]
    return re.sub(r"[\s_]", "", in_zip).casefold()
