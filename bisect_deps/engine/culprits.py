"""Turns the search's remedies into culprits as the user reads them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from bisect_deps.engine.server import Server
from bisect_deps.installs.contents import Contents
from bisect_deps.model.diffs import ListedChange
from bisect_deps.model.packages import Change, ChangeKind, Mix, Package, Release, normalise, parse_version
from bisect_deps.model.readings import Verdict
from bisect_deps.model.results import Consumer, Culprit, PinKind, Proof, TimelineEntry
from bisect_deps.redaction import without_login
from bisect_deps.search.answers import Cause, Edge, Problem, Remedy


class Culprits:
    def __init__(self, server: Server, problem: Problem) -> None:
        self.server, self.problem, self.runner, self.bench = server, problem, server.runner, server.bench

    def describe(self, remedy: Remedy, fixed: Mix | None) -> Culprit:
        cause, edge = remedy.cause, remedy.cause.change
        whole = Change(self.problem.good.get(cause.key), self.problem.bad.get(cause.key))
        listed, name = ListedChange.of(whole), whole.either.name
        releases = self.bench.releases.of(whole)
        unlisted = not releases and whole.kind in (ChangeKind.UPGRADED, ChangeKind.DOWNGRADED) and not whole.either.url
        if unlisted:
            self.bench.note(f"no index lists the releases of {name}, so those between the sides were not searched")
        unknown = unlisted or (bool(cause.untested) and self.problem.quick)
        exact = not cause.untested and not unknown
        candidates = [each.package.version for each in cause.untested] + [edge.either.label]
        on_bad = self.runner.judge.verdict(self.problem.bad)
        timeline = self._timeline(remedy, whole, releases)
        pins = list(dict.fromkeys(self._pins(remedy)))
        culprit = Culprit(
            name,
            listed.change,
            listed.good,
            listed.bad,
            cause.signature.message,
            last_good=edge.good.label if edge.good and not unknown else None,
            first_bad=edge.bad.label if edge.bad and exact else None,
            published=self._published(edge, releases) if exact else None,
            seen_in_bad=bool(on_bad and on_bad.signature and on_bad.signature == cause.signature),
            candidates=None if exact or unknown else candidates,
            moves_with=_names(remedy.moves_with, but=name),
            only_with=_names(cause.partners, but=name),
            required_by=self._required_by(whole),
            fixed_in=remedy.newest.version if remedy.newest and remedy.newest_passes else None,
            pin=pins,
            pin_kind=_pin_kind(whole, pins),
            lead_is_guess=len(_names([each.key for each in cause.edge.changes], but=name)) > 0 and not cause.named,
            known_bad=_known_bad(remedy, whole, timeline),
            consumer=self._consumer(remedy),
            links=dict(self._links(edge, releases)),
            proof=self._proof(cause, fixed),
            timeline=timeline,
        )
        return _with_advice(culprit, edge)

    def describe_clash(self, edge: Edge) -> tuple[Culprit, bool]:
        """The culprit, and whether removing it was seen to fix BAD."""
        plans = self.runner.plans
        passing, failing = (dict(plans.complete(mix).winners) for mix in (edge.passing, edge.failing))
        path = next(path for path in sorted(failing) if failing[path] != passing[path])
        name, rival = failing[path], edge.passing.by_key[passing[path]]
        whole = Change(self.problem.good.get(name), self.problem.bad.get(name))
        listed, required_by, reading = (
            ListedChange.of(whole),
            self._required_by(whole),
            self.runner.judge.verdict(edge.failing),
        )
        proof = [self._row(mix) for mix in (edge.failing, edge.passing)]
        without = self.problem.bad.swap({name: None})
        removable = not required_by and self.runner.judge.read(self.runner.run([without])[1]).verdict is Verdict.PASS
        advice = f"{name} and {rival.name} both ship {path}, and whichever is installed last wins. "
        advice += f"Remove {name}, or install" if removable else "Install"
        advice += f" {rival.name} again after it: pip install --force-reinstall --no-deps {rival.requirement}"
        culprit = Culprit(
            name,
            ChangeKind.CLASH,
            listed.good,
            listed.bad,
            (reading and reading.message) or "",
            required_by=required_by,
            pin_kind=PinKind.REMOVE if removable else PinKind.FILE,
            remove_when=f"{name} and {rival.name} no longer both ship {path}",
            advice=advice,
            proof=proof + [Proof(self.runner.describe(without, self.problem.bad), Verdict.PASS, None)] * removable,
        )
        return culprit, removable

    def _pins(self, remedy: Remedy) -> Iterator[str]:
        for move in remedy.moves:
            package = move.good
            if package and remedy.newest_passes and move.kind is not ChangeKind.UPGRADED and "+" not in package.version:
                is_floor = move.key == remedy.cause.key or move.kind is ChangeKind.DOWNGRADED
                yield f"{package.name}>={package.version}" if is_floor else package.requirement
            elif package and move.kind is ChangeKind.REBUILT and not package.url and (url := self._file_url(package)):
                yield f"{package.name} @ {url}"
            elif package:
                yield without_login(package.requirement)

    def _file_url(self, package: Package) -> str | None:
        file = self.bench.releases.file_of(package)
        return without_login(file.url) if file else None

    def _published(self, edge: Change, releases: Sequence[Release]) -> datetime | None:
        if edge.bad and edge.kind is ChangeKind.REBUILT:
            file = self.bench.releases.file_of(edge.bad)
            return file.uploaded if file else None
        return next((each.published for each in releases if _is(each, edge.bad)), None)

    def _required_by(self, whole: Change) -> list[str]:
        if whole.either.builds:
            return sorted(
                each.builds for each in self.problem.bad.packages if each.builds and each.name == whole.either.name
            )
        return self.server.needs.requirers(whole.key, side=1 if whole.bad else 0)

    def _consumer(self, remedy: Remedy) -> Consumer | None:
        cause = remedy.cause
        if named := self.bench.options.needed_by:
            package = self.problem.bad.get(normalise(named))
            return Consumer(normalise(named), package.version if package else None)
        if builds := cause.change.either.builds:
            return Consumer(builds, self.problem.bad.by_key[builds].version)
        found = self.server.scene(cause.edge.failing).consumer([change.key for change in cause.edge.changes])
        # The pin is for BAD, so that is the version which it has to move on from.
        in_bad = self.problem.bad.get(found.package) if found else None
        return replace(found, version=in_bad.version) if found and in_bad else found

    def _links(self, edge: Change, releases: Sequence[Release]) -> Iterator[tuple[str, str]]:
        url = without_login(next((each.url or "" for each in releases if _is(each, edge.bad)), ""))
        if url.startswith("http"):
            yield "release", url
        contents = self.bench.store.fetch([edge.either]).get(edge.either)
        metadata = contents.metadata if isinstance(contents, Contents) else None
        entries = [*(metadata.get_all("Project-URL") or []), f"Homepage, {metadata['Home-page']}"] if metadata else []
        kinds = {
            "changelog": "change|release|news|history",
            "issues": "issue|bug|tracker",
            "source": "source|repo|code|home",
        }
        for kind, pattern in kinds.items():
            for label, _, link in (str(entry).partition(",") for entry in entries):
                if re.search(pattern, label.lower()) and re.match(r"https?://", link.strip()):
                    yield kind, link.strip()
                    break

    def _row(self, mix: Mix, start: Mix | None = None, focus: str | None = None) -> Proof:
        reading, seen = self.runner.judge.verdict(mix), self.runner.last(mix, failing=True)
        return Proof(
            self.runner.describe(mix, start, focus),
            reading.verdict if reading else Verdict.SKIP,
            seen.log if seen else None,
        )

    def _proof(self, cause: Cause, fixed: Mix | None) -> list[Proof]:
        rows = {cause.alone: self._row(cause.alone, self.problem.good, cause.key)} if cause.alone else {}
        for mix in cause.edge.failing, cause.edge.passing:
            rows.setdefault(mix, self._row(mix, focus=cause.key))
        if fixed:
            rows[fixed] = self._row(fixed, self.problem.bad, cause.key)
        return list(rows.values())

    def _timeline(self, remedy: Remedy, whole: Change, releases: Sequence[Release]) -> list[TimelineEntry]:
        ends = [version for each in (whole.good, whole.bad) if each and (version := parse_version(each.version))]
        if len(set(ends)) < 2:
            return []
        cause, tested = remedy.cause, {}
        for ran in self.runner.history:
            package, reading = ran.mix.get(cause.key), self.runner.judge.verdict(ran.mix)
            if package and reading and package not in (whole.good, whole.bad):
                is_ours = reading.signature and reading.signature == cause.signature
                tested[package.version] = (
                    Verdict.OTHER_FAILURE if reading.verdict is Verdict.FAIL and not is_ours else reading.verdict
                )
        for packages, verdict in (
            ((whole.good, cause.change.good), Verdict.PASS),
            ((whole.bad, cause.change.bad), Verdict.FAIL),
        ):
            tested.update({package.version: verdict for package in packages if package})
        shown = [
            TimelineEntry(each.package.version, each.published, tested.get(each.package.version))
            for each in releases
            if (version := parse_version(each.package.version))
            and (
                each.package.version in tested
                or (min(ends) < version < max(ends) and not each.yanked and not version.is_prerelease)
            )
        ]
        return shown if ends[0] < ends[1] else shown[::-1]


def _is(release: Release, package: Package | None) -> bool:
    return package is not None and parse_version(release.package.version) == parse_version(package.version)


def _names(keys: Sequence[str], but: str) -> list[str]:
    return sorted({key.partition("@")[0] for key in keys} - {but})


def _pin_kind(whole: Change, pins: list[str]) -> PinKind:
    if whole.kind is ChangeKind.BUILD_DEPENDENCY:
        return PinKind.BUILD_CONSTRAINT
    if not pins and whole.kind is ChangeKind.ADDED:
        return PinKind.REMOVE
    return PinKind.FILE if pins and " @ " in pins[0] else PinKind.REQUIREMENT


def _known_bad(remedy: Remedy, whole: Change, timeline: list[TimelineEntry]) -> list[str]:
    """From the first bad release to BAD's, and the newest if it failed too."""
    versions = [entry.version for entry in timeline]
    first, last = (package.version if package else "" for package in (remedy.cause.change.bad, whole.bad))
    span = (
        versions[versions.index(first) : versions.index(last) + 1] if {first, last} <= set(versions) else [first, last]
    )
    newest = [remedy.newest.version] if remedy.newest and remedy.newest_passes is False else []
    return [] if whole.kind is ChangeKind.REBUILT else list(dict.fromkeys(filter(None, [*span, *newest])))


def _with_advice(culprit: Culprit, edge: Change) -> Culprit:
    name, bad = culprit.package, edge.bad.version if edge.bad else ""
    downgraded = culprit.change is ChangeKind.DOWNGRADED
    advice, looser = None, []
    if culprit.fixed_in:
        condition = f"nothing can resolve to {name} {', '.join(culprit.known_bad) or bad} any more"
    elif culprit.change is ChangeKind.REMOVED:
        condition = f"the canary passes without {name}"
        advice = f"Nothing asks for {name} any more, and the canary still needs it: declare it."
    elif culprit.change is ChangeKind.ADDED:
        condition = f"the canary passes with {name} installed"
        advice = f"The pin holds back what brings {name} in." if culprit.pin else f"Remove {name}: nothing requires it."
    elif culprit.change is ChangeKind.REBUILT:
        condition = (
            f"the canary passes with {(edge.bad and (edge.bad.file or edge.bad.url)) or f'any file of {name} {bad}'}"
        )
    else:
        condition = f"the canary passes with {name}{'<=' if downgraded else '>='}{bad}"
        first = (culprit.candidates or [bad])[0] if culprit.last_good else None
        looser = [f"{name}{'>' if downgraded else '<'}{first}"] if first and "+" not in first else []
    if culprit.known_bad and culprit.good and culprit.first_bad:
        looser.append(name + ",".join(f"!={version}" for version in culprit.known_bad))
    if culprit.pin_kind is PinKind.BUILD_CONSTRAINT:
        advice = "This is a build constraint: put it in a file, and give that to the installer's --build-constraint."
    elif not culprit.pin and not advice:
        advice = f"No pin can be suggested: the releases of {name} that pass are yanked."
    if culprit.consumer and not culprit.fixed_in:
        place = f" ({culprit.consumer.file})" if culprit.consumer.file else ""
        condition += f", as when {culprit.consumer.package}{place} no longer relies on the old behaviour"
    return replace(culprit, remove_when=condition, advice=advice, looser_pins=looser)
