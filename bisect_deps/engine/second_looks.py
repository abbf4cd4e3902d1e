"""What else could explain it, when the sides do not differ as they should."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from bisect_deps.engine.checks import judge_for
from bisect_deps.engine.server import Server
from bisect_deps.installs.clashes import find_clashes
from bisect_deps.model.packages import Change, Mix, Package, parse_version
from bisect_deps.model.readings import Verdict
from bisect_deps.search.answers import Edge, Problem
from bisect_deps.search.bisection import compare_sides
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.fitting import Fitting
from bisect_deps.search.lab import Lab
from bisect_deps.trials.environment.variables import wheel_libraries

_NEVER_RUN = re.compile(r"(?i)^(docs?|examples?|tests?)/|(^|/)(readme|licen[cs]e|changelog|notice|authors)[^/]*$")


def new_lab(server: Server) -> Lab:
    """A judge with no beliefs yet, and all runs so far."""
    runner = server.runner
    runner.judge = judge_for(server.bench.options)
    for ran in runner.history:
        if ran.reading:
            runner.judge.record(ran.mix, ran.reading)
    return Lab(runner.judge, runner.pool.size)


def other_winners(server: Server, mix: Mix) -> Iterator[Mix]:
    """The mix with each clash's other winner. Paths that the same packages clash over go together."""
    plans = server.runner.plans
    winners, paths = dict(plans.complete(mix).winners), defaultdict(list)
    for path, owners in find_clashes(plans.contents(mix)).items():
        if not _NEVER_RUN.search(path):
            paths[tuple(owners)].append(path)
    for rivals, shared in paths.items():
        for name in rivals:
            if any(winners[path] != name for path in shared):
                yield replace(mix, winners=frozenset((path, name) for path in shared))


def flipping_clash(server: Server, mix: Mix, fails: bool) -> Edge | None:
    runner = server.runner
    for other in other_winners(server, mix):
        edge = Edge(other, mix) if fails else Edge(mix, other)
        lab = new_lab(server)
        if server.drive(compare_sides(Problem(edge.passing, edge.failing), lab)):
            continue
        # One run each could be luck, and nothing else will check this answer.
        again = (
            []
            if lab.judge.repeats
            else [lab.judge.read(runner.run([each])[1]) for each in (edge.failing, edge.passing)]
        )
        if [reading.verdict for reading in again] in ([], [Verdict.FAIL, Verdict.PASS]):
            return edge
    return None


def with_own_library_path(server: Server, problem: Problem) -> Problem | None:
    if not problem.bad.wheel_libs or not wheel_libraries(server.runner.plans.with_base(problem.bad)):
        return None
    good, bad = (replace(side, wheel_libs=False) for side in (problem.good, problem.bad))
    lab = new_lab(server)
    if not lab.judge.repeats and server.drive(lab.verdict(bad, None)) is not Verdict.FAIL:
        server.bench.note("BAD also passes with your own library path, without the wheels' libraries in front")
        return None
    return replace(problem, good=good, bad=bad)


def with_yanked(server: Server, problem: Problem) -> Problem | None:
    """A resolver passes over yanked releases today, though it may have taken them at BAD's instant."""
    bench = server.bench

    def newest_yanked(package: Package) -> Package | None:
        own, instant = parse_version(package.version), package.as_of
        for release in reversed(bench.releases.of(Change(None, package))):
            version = parse_version(release.package.version)
            was_there = release.published and instant and release.published < instant
            if release.yanked and was_there and version and own and version > own and not version.is_prerelease:
                return release.package
        return None

    with ThreadPoolExecutor(8) as pool:
        yanked = list(filter(None, pool.map(newest_yanked, [each for each in problem.bad.installed if each.as_of])))
    if not yanked:
        return None
    hint = "" if problem.include_yanked else "; --include-yanked tries them"
    bench.note(f"yanked since BAD's instant: {', '.join(each.requirement for each in yanked)}{hint}")
    bad, catalogue = problem.bad, Catalogue(problem)
    for package in yanked if problem.include_yanked else ():
        bad = server.drive(Fitting(catalogue).fit(bad, {package.key: package})) or bad
    return replace(problem, bad=bad, waypoints=()) if bad != problem.bad else None
