"""The runs and jobs of one repository on GitHub."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from bisect_deps.model.errors import BisectError
from bisect_deps.model.events import Listener
from bisect_deps.snapshots.ci.addresses import LAST_GREEN, Address, Repository
from bisect_deps.snapshots.ci.jobs import Job, Run
from bisect_deps.snapshots.ci.rest import Api
from bisect_deps.snapshots.ci.servers import server_for

MOST_GREEN_RUNS = 20  # of a branch, that are searched for one in which the job ran
_RUNS_THAT_SHOW_THE_WORKFLOWS = 100


class Runs:
    def __init__(self, repository: Repository, listener: Listener) -> None:
        self.api = Api(server_for(repository.host, os.environ), listener)
        self._name = repository.name
        self._path = f"/repos/{repository.name}"
        self._url = f"{repository.site}/{repository.name}"

    def at(self, address: Address) -> Run:
        """Return the jobs that a URL names."""
        if address.job:
            record = self._job_record(address.job)
            job = self._job(record)
            if not _has_log(record):
                raise BisectError(
                    f"{job.side}: the job was skipped or has not finished, so it has no log; "
                    "give a job that ran to its end"
                )
            return Run(job.side, [job])
        run = self._run(str(address.run), address.attempt)
        if not run.jobs:
            raise BisectError(
                f"{run.side}: no job of this run has finished, so it has no log; wait for a job, or give another run"
            )
        return run

    def green_runs(self, red: Address, workflow: str | None) -> Iterator[tuple[Run, str]]:
        """Yield the green runs, each with its description, latest first.

        Where `red` names a run, they are those of its workflow before it: on its branch, then on the default branch.
        """
        record = self._run_record(red)
        if record:
            workflow = workflow or str(record["workflow_id"])
        for branch, repository in self._branches(record):
            workflow = workflow or self._only_workflow(branch)
            path = f"{self._path}/actions/workflows/{workflow}/runs"
            query = {"status": "success", "branch": branch}
            if record:
                query["created"] = f"<={record['created_at']}"
            listed = self.api.listed(path, "workflow_runs", f"the runs of {workflow} in {self._name}", **query)
            # A fork's pull request may come from a branch of the same name.
            own = (green for green in listed if _head_repository(green) == repository)
            earlier = (green for green in own if not record or _order(green) < _order(record))
            for green in islice(earlier, MOST_GREEN_RUNS):
                yield self._run(str(green["id"])), f"the run of {green['created_at']} on {branch}"

    def _branches(self, record: Any) -> Iterator[tuple[str, str | None]]:
        """Yield each branch to look on, with the fork that holds it."""
        first = None
        if record and record["head_branch"]:
            first = record["head_branch"], _head_repository(record)
            yield first
        default = self.api.get(self._path, self._url)["default_branch"], None
        if default != first:
            yield default

    def _only_workflow(self, branch: str) -> str:
        listed = self.api.listed(
            f"{self._path}/actions/runs", "workflow_runs", self._url, status="success", branch=branch
        )
        files = {}
        for run in islice(listed, _RUNS_THAT_SHOW_THE_WORKFLOWS):
            if run.get("event") != "dynamic":  # GitHub's own, such as Dependabot's
                files[run["workflow_id"]] = posixpath.basename(run.get("path", "").partition("@")[0])
        if not files:
            raise BisectError(f"{LAST_GREEN}: {self._name} has no green run on {branch}; give a date as GOOD instead")
        if len(files) > 1:
            choices = "".join(f"\n  {LAST_GREEN}:{file or number}" for number, file in files.items())
            raise BisectError(f"{self._name} has several workflows; give one of these for {LAST_GREEN}:{choices}")
        return str(next(iter(files)))

    def _run(self, number: str, attempt: str | None = None) -> Run:
        place = f"/actions/runs/{number}"
        if attempt:
            place += f"/attempts/{attempt}"
        records = self.api.listed(f"{self._path}{place}/jobs", "jobs", self._url + place)  # by default, the latest
        return Run(self._url + place, [self._job(record) for record in records if _has_log(record)])

    def _run_record(self, address: Address) -> Any:
        number = address.run
        if address.job and not number:
            number = self._job_record(address.job)["run_id"]
        if not number:
            return None
        return self.api.get(f"{self._path}/actions/runs/{number}", f"{self._url}/actions/runs/{number}")

    def _job_record(self, number: str) -> Any:
        return self.api.get(f"{self._path}/actions/jobs/{number}", f"job {number} of {self._url}")

    def _job(self, record: Any) -> Job:
        side = f"{self._url}/actions/runs/{record['run_id']}/job/{record['id']}"
        log = partial(self.api.log, f"{self._path}/actions/jobs/{record['id']}/logs", side)
        has_failed = record["conclusion"] in ("failure", "timed_out")
        return Job(record["name"], side, log, lambda: has_failed)


def _has_log(job: Any) -> bool:
    return job["conclusion"] not in (None, "skipped")


def _head_repository(run: Any) -> str | None:
    """Return the name of the fork whose code a run tested, or None if it is the repository's own."""
    head, base = run.get("head_repository") or {}, run.get("repository") or {}
    if head.get("full_name") == base.get("full_name"):
        return None
    return str(head.get("full_name"))


def _order(run: Any) -> tuple[str, int]:
    return run["created_at"], run["id"]
