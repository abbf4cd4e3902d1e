"""The variables that send each runner to the trial's environment, and keep it away from the user's own."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from bisect_deps.trials.environment.interface import VariableChanges
from bisect_deps.trials.jobs import Check
from bisect_deps.trials.runners.installer import INSTALLER
from bisect_deps.trials.runners.sources import source_of

_HOOKS = Path(__file__).with_name("hooks")
_TOX_OR_NOX = re.compile(r"\b[tn]ox\b")
_THEIR_OWN_FILES = ("tox.ini", "tox.toml", "noxfile.py")
_FILES_THAT_MAY_NAME_THEM = ("pyproject.toml", "setup.cfg")
# Each makes its runner pass over the active venv.
_IGNORING_THE_VENV = ("PDM_IGNORE_ACTIVE_VENV", "PDM_PYTHON", "PIPENV_IGNORE_VIRTUALENVS")


def documented_settings(user: Mapping[str, str], venv: str, trial_folder: Path) -> VariableChanges:
    """Return the variables that the runners themselves provide for the purpose."""
    changes: VariableChanges = {
        "HATCH_DATA_DIR": str(trial_folder / "hatch"),  # where hatch notes that an environment is up to date
        "HATCH_ENV_TYPE_VIRTUAL_PATH": venv,
        "HATCH_ENV_TYPE_VIRTUAL_UV_PATH": str(trial_folder / INSTALLER),
        "PDM_IGNORE_SAVED_PYTHON": "1",
        "PDM_USE_VENV": "1",
        "POETRY_VIRTUALENVS_PATH": str(trial_folder / "poetry"),  # where `poetry env use` notes its choice
        "TOX_WORK_DIR": str(trial_folder / "tox"),
    }
    for name in _IGNORING_THE_VENV:
        if name in user:
            changes[name] = None
    if user.get("CONDA_DEFAULT_ENV") == "base":  # Poetry and PDM would take the active venv for conda's base
        changes["CONDA_DEFAULT_ENV"] = None
    return changes


def may_start_tox_or_nox(check: Check) -> bool:
    """Whether the project has settings for either, or the canary speaks of one."""
    if any(Path(check.directory, name).exists() for name in _THEIR_OWN_FILES):
        return True
    return bool(_TOX_OR_NOX.search(source_of(check, _FILES_THAT_MAY_NAME_THEM)))


def install_hooks(user: Mapping[str, str], changes: VariableChanges, trial_folder: Path) -> VariableChanges:
    """Copy the hooks for tox and nox into the trial's folder, and return the variables that switch them on.

    Neither tool has a variable that chooses a venv. `changes` are those that tox must pass on to its commands.
    """
    folder = trial_folder / "hooks"
    shutil.copytree(_HOOKS, folder, ignore=shutil.ignore_patterns("__*"))
    python_path = [str(folder)]
    if users_path := user.get("PYTHONPATH"):
        python_path.append(users_path)
    switches: VariableChanges = {
        "BISECT_DEPS_VARIABLES": " ".join(name for name, value in changes.items() if value is not None),
        "PYTHONPATH": os.pathsep.join(python_path),
    }
    if "PYTEST_CURRENT_TEST" in user:  # the hooks take it to mean that the canary's own tests started the runner
        switches["PYTEST_CURRENT_TEST"] = None
    return switches
