"""How often the search names a wrong culprit, under each way in which a canary can mislead it."""

from __future__ import annotations

import random
import statistics
import zlib
from collections.abc import Callable

from joblib import Parallel, delayed

from benchmarks.simulation import PASS, SKIP, Fault, World, failure, simulate
from bisect_deps.evidence import clues
from bisect_deps.model.packages import Mix, Package
from bisect_deps.model.readings import Reading, Verdict
from bisect_deps.search.judges import Judge, MetricJudge, NoisyJudge

Scene = tuple[list[Fault], Callable[[Mix], Reading], Judge]
BROKEN = failure("broken")


def one_cause(world: World, rng: random.Random) -> Scene:
    (fault,) = world.plant(rng, 1)
    world.clues = {rng.choice(sorted(world.releases)): {clues.NAMED, clues.RAISED}}
    return [fault], lambda mix: BROKEN if fault(mix) else PASS, Judge()


def skips(world: World, rng: random.Random) -> Scene:
    (fault,) = world.plant(rng, 1)
    sides = world.side(0), world.side(-1)

    def canary(mix: Mix) -> Reading:
        digest = zlib.crc32(" ".join(package.requirement for package in mix.installed).encode())
        return SKIP if digest % 5 == 0 and mix not in sides else BROKEN if fault(mix) else PASS

    return [fault], canary, Judge()


def botched_releases(world: World, rng: random.Random) -> Scene:
    (fault,) = world.plant(rng, 1)
    botched = {each for line in world.releases.values() for each in line[1:-1] if rng.random() < 0.3}
    return (
        [fault],
        lambda mix: failure("botched") if botched & mix.packages else BROKEN if fault(mix) else PASS,
        Judge(),
    )


def undeclared_lockstep(world: World, rng: random.Random) -> Scene:
    (fault,) = world.plant(rng, 1)
    world.releases.update({name: [Package(name, "1.0.0"), Package(name, "2.0.0")] for name in ("one", "p010x")})
    one, other = Fault(world, "one", 1), Fault(world, "p010x", 1)
    return [fault], lambda mix: failure("torn") if one(mix) != other(mix) else BROKEN if fault(mix) else PASS, Judge()


def hidden_second_cause(world: World, rng: random.Random) -> Scene:
    first, second = faults = world.plant(rng, 2)
    return faults, lambda mix: BROKEN if first(mix) else failure("second") if second(mix) else PASS, Judge()


def two_causes_one_error(world: World, rng: random.Random) -> Scene:
    first, second = faults = world.plant(rng, 2)
    return faults, lambda mix: BROKEN if first(mix) or second(mix) else PASS, Judge()


def only_together(world: World, rng: random.Random) -> Scene:
    first, second = faults = world.plant(rng, 2)
    return faults, lambda mix: BROKEN if first(mix) and second(mix) else PASS, Judge()


def noisy_metric(world: World, rng: random.Random) -> Scene:
    (fault,) = world.plant(rng, 1)
    return [fault], lambda mix: Reading(Verdict.PASS, value=rng.gauss(0.8 if fault(mix) else 0.9, 0.015)), MetricJudge()


def flaky_culprit(world: World, rng: random.Random) -> Scene:
    (fault,) = world.plant(rng, 1)
    background = rng.choice([0, 0, 0.05])
    return [fault], lambda mix: BROKEN if rng.random() < (0.5 if fault(mix) else background) else PASS, NoisyJudge()


def random_canary(world: World, rng: random.Random) -> Scene:
    rate = rng.choice([0.1, 0.3, 0.5, 0.7])
    return [], lambda mix: BROKEN if rng.random() < rate else PASS, NoisyJudge()


SCENES = {
    "one cause, a misleading traceback": one_cause,
    "a fifth of all mixes cannot be tested": skips,
    "botched releases in between": botched_releases,
    "an undeclared lockstep pair": undeclared_lockstep,
    "a second cause behind the first": hidden_second_cause,
    "two causes, one error": two_causes_one_error,
    "two changes that fail only together": only_together,
    "`--metric`, levels 6.7 deviations apart": noisy_metric,
    "`--flaky`, the culprit fails half the time": flaky_culprit,
    "`--flaky`, the canary fails at random": random_canary,
}


def measure(title: str, searches: int) -> str:
    wrong, found, runs = 0, 0, []
    for seed in range(searches):
        rng = random.Random(f"{title} {seed}")
        world = World.random(rng, rng.randint(3, 40))
        faults, canary, judge = SCENES[title](world, rng)
        outcome = simulate(world, canary, judge)
        wrong += outcome.wrong(faults)
        found += bool(faults) and outcome.found(faults)
        runs.append(len(outcome.runs))
    return f"| {title} | {searches} | {wrong} | {found} | {statistics.median(runs):g} |"


def report(searches: int) -> list[str]:
    rows = Parallel(n_jobs=-1)(delayed(measure)(title, searches // len(SCENES)) for title in SCENES)
    return ["| Canary | Searches | Wrong name | Every cause found | Median runs |", "|---|---|---|---|---|", *rows]
