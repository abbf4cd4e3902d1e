"""Gives a search its real sources."""

from __future__ import annotations

from bisect_deps.commands.parts.invocation import Invocation
from bisect_deps.commands.parts.trials import Groundwork, TrialParts
from bisect_deps.search.sources import Sources
from bisect_deps.sides.waypoints import Waypoints
from bisect_deps.trials.files import RemoteFiles, TrialFiles
from bisect_deps.trials.run_evidence import RunEvidence


def evidence_for(invocation: Invocation, groundwork: Groundwork, trials: TrialParts) -> RunEvidence:
    return RunEvidence(
        log=trials.scheduler.log,
        planner=trials.planner,
        store=groundwork.store,
        requirements=trials.requirements,
        canary=groundwork.check.command,
        stdlib=groundwork.host.interpreter.stdlib,
        listener=invocation.announcer,
    )


def sources_for(invocation: Invocation, groundwork: Groundwork, trials: TrialParts, evidence: RunEvidence) -> Sources:
    files = RemoteFiles if invocation.options.remote else TrialFiles
    return Sources(
        verdicts=trials.scheduler,
        packages=trials.library,
        evidence=evidence,
        waypoints=Waypoints(groundwork.resolver, groundwork.store),
        files=files(trials.planner, invocation.environ.get("LD_LIBRARY_PATH", "")),
        listener=invocation.announcer,
    )
