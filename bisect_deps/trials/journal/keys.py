"""What a journal is found by, and what a run in it is found by. Both are part of the stored format."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import asdict

from bisect_deps.installs.clashes import Installed
from bisect_deps.model.options import Options
from bisect_deps.model.packages import Mix, Package
from bisect_deps.trials.jobs import Check, Host
from bisect_deps.trials.journal.file import digest

_ALWAYS_MATTER = ("PYTHONPATH", "LD_LIBRARY_PATH", "LD_PRELOAD")
_VARIABLE = re.compile(r"\$\{?(\w+)")


def commands_of(check: Check, options: Options) -> list[str]:
    """Return the texts in which the user may name files and variables."""
    recipes_argument = (options.recipe or "").partition(":")[2]
    return [check.command, check.setup or "", recipes_argument]


def settings_key(purpose: str, check: Check, options: Options, host: Host, base: Installed) -> Mapping[str, object]:
    """Return all that changes a verdict, other than the mix and the user's files."""
    variables = {*_ALWAYS_MATTER, *_VARIABLE.findall(" ".join(commands_of(check, options)))}
    base_versions = {name: contents.version for name, contents in base.items()}
    key: dict[str, object] = {
        "purpose": purpose,
        "check": asdict(check),
        "python": [host.interpreter.executable, host.interpreter.version, base_versions],
        "variables": {name: host.environ.get(name) for name in variables},
        "gpus": options.gpus_in_a_trial,
        "flaky": options.flaky,
    }
    if builds := host.access.build_settings:  # left out where there are none, so that older journals resume
        key["builds"] = builds
    if options.remote:
        key["remote"] = True
    return key


def plan_key(plan: Mix, installed: Installed) -> str:
    """Return a digest that is equal for plans that mean the same files."""
    rows = []
    for package in sorted(plan.packages, key=_stored_name):
        file = package.file if package.is_built else None
        source = package.commit or package.url
        rows.append([_stored_name(package), package.label, source, file, _fingerprint(package, installed)])
    return digest([rows, sorted(plan.winners), plan.wheel_libs])


def run_key(plan: str, only: tuple[str, ...]) -> str:
    """Return the key of a run of this plan, which is the plan's own unless the run is narrowed to some tests."""
    return digest([plan, only]) if only else plan


def _stored_name(package: Package) -> str:
    return f"{package.name}@{package.builds}" if package.builds else package.name


def _fingerprint(package: Package, installed: Installed) -> str | bool:
    # A build is not reproducible to the byte, so a built package counts by its name and tools alone.
    if package.builds or package.is_built or package.url or package.name not in installed:
        return False
    return installed[package.name].fingerprint
