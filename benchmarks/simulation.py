"""Random dependency graphs with planted causes, and a driver that serves the pure search from them."""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from bisect_deps.model.clues import Clue
from bisect_deps.model.packages import Mix, Need, Package, Release
from bisect_deps.model.readings import FailureKind, Reading, Signature, Verdict
from bisect_deps.search import requests
from bisect_deps.search.answers import Answer, Problem
from bisect_deps.search.bisection import search
from bisect_deps.search.graph import satisfies
from bisect_deps.search.judges import Judge
from bisect_deps.search.lab import Lab

PASS = Reading(Verdict.PASS)
SKIP = Reading.skip("the canary exited 125")


def failure(message: str) -> Reading:
    return Reading(Verdict.FAIL, Signature(FailureKind.EXCEPTION, message, message))


@dataclass
class World:
    """Every package's releases, in the direction from GOOD to BAD. None is "absent"."""

    releases: dict[str, list[Package | None]]
    needs: dict[Package, list[Need]] = field(default_factory=dict)
    lockstep: list[set[str]] = field(default_factory=list)
    clues: dict[str, set[Clue]] = field(default_factory=dict)

    @classmethod
    def flat(cls, changes: int, steps: int = 1) -> World:
        names = [f"p{number:03}" for number in range(changes)]
        return cls({name: [Package(name, f"1.{step}") for step in range(steps + 1)] for name in names})

    @classmethod
    def random(cls, rng: random.Random, changes: int) -> World:
        world = cls({})
        for number in range(changes):
            name, kind = f"p{number:03}", rng.random()
            version, versions = [1, 0, 0], ["1.0.0"]
            for _ in range(rng.choice([1, 1, 2, 3, 5, 8])):
                place = rng.choices([0, 1, 2], [1, 4, 6])[0]
                version = [*version[:place], version[place] + 1, 0, 0][:3]
                versions.append(".".join(map(str, version)))
            line: list[Package | None] = [Package(name, each) for each in versions]
            earlier = [each for each in world.releases if world._is_upgraded(each)]
            if kind < 0.06:
                line = [None, line[0]]
            elif kind < 0.12:
                line = [line[0], None]
            elif kind < 0.17:
                line.reverse()
            world.releases[name] = line
            if earlier and kind > 0.6:
                world._link(rng, name, rng.choice(earlier), lockstep=kind > 0.92)
        return world

    def _is_upgraded(self, name: str) -> bool:
        first, last = self.releases[name][0], self.releases[name][-1]
        return bool(first and last and first.version == "1.0.0")

    def _link(self, rng: random.Random, name: str, other: str, lockstep: bool) -> None:
        theirs = [package for package in self.releases[other] if package]
        if lockstep:
            self.releases[name] = [Package(name, package.version) for package in theirs]
            self.needs.update({Package(name, each.version): [Need(other, f"=={each.version}")] for each in theirs})
            group = next((group for group in self.lockstep if other in group), None)
            self.lockstep.append({name, other}) if group is None else group.add(name)
            return
        own = [package for package in self.releases[name] if package]
        turn, version = rng.randrange(1, len(own)), rng.choice(theirs[1:]).version
        if rng.random() < 0.6:
            self.needs.update({package: [Need(other, f">={version}")] for package in own[turn:]})
        else:
            self.needs.update({package: [Need(other, f"<{version}")] for package in own[:turn]})

    def side(self, position: int) -> Mix:
        return Mix(frozenset(package for line in self.releases.values() if (package := line[position])))

    def position(self, mix: Mix, name: str) -> int:
        return self.releases[name].index(mix.get(name))

    def is_valid(self, mix: Mix) -> bool:
        return all(satisfies(mix.get(need.name), need) for each in mix.packages for need in self.needs.get(each, ()))

    def group(self, name: str) -> set[str]:
        return next((group for group in self.lockstep if name in group), {name})

    def plant(self, rng: random.Random, count: int) -> list[Fault]:
        names = rng.sample(sorted(self.releases), count)
        return [Fault(self, name, rng.randrange(1, len(self.releases[name]))) for name in names]


@dataclass(frozen=True)
class Fault:
    """Present from one release of one package on."""

    world: World = field(repr=False)
    name: str
    position: int

    def __call__(self, mix: Mix) -> bool:
        return self.world.position(mix, self.name) >= self.position


@dataclass
class Simulated:
    answer: Answer
    runs: list[Mix]
    rounds: int

    def wrong(self, faults: list[Fault]) -> bool:
        """Whether any named culprit has no planted fault between its edge's two mixes."""
        edges = [remedy.cause.edge for remedy in self.answer.remedies]
        return any(all(fault(edge.passing) or not fault(edge.failing) for fault in faults) for edge in edges)

    def found(self, faults: list[Fault]) -> bool:
        edges = [remedy.cause.edge for remedy in self.answer.remedies]
        return all(any(fault(edge.failing) and not fault(edge.passing) for edge in edges) for fault in faults)


def simulate(
    world: World, canary: Callable[[Mix], Reading], judge: Judge | None = None, jobs: int = 1, **choices: Any
) -> Simulated:
    steps = search(Problem(world.side(0), world.side(-1), **choices), Lab(judge or Judge(), jobs))
    runs: list[Mix] = []
    running: list[Mix] = []
    rounds, reply = 0, None
    while True:
        try:
            request = steps.send(reply)
        except StopIteration as stop:
            return Simulated(stop.value, runs, rounds)
        if isinstance(request, requests.Run):
            running = [mix for mix in running if mix in request.mixes]
            if not running:  # all trials take equally long, so they start and end in rounds
                running, rounds = list(request.mixes[:jobs]), rounds + 1
                runs += running
            mix = running.pop(0)
            reply = mix, canary(mix)
        else:
            reply = _look_up(world, request)


def _look_up(world: World, request: requests.Request) -> Any:
    if isinstance(request, requests.Describe):
        return {package: world.needs.get(package, []) for package in request.packages}
    if isinstance(request, requests.ListReleases):
        packages = filter(None, world.releases[request.change.key])
        return [Release(each) for each in sorted(packages, key=lambda each: [*map(int, each.version.split("."))])]
    return world.clues if isinstance(request, requests.GatherClues) else None
