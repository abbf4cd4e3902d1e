"""Makes each session of nox run its commands in the trial's venv, and install nothing."""

import os
from pathlib import Path

_VENV = Path(os.environ["BISECT_DEPS_SITE_PACKAGES"]).parents[2]
_WORK_FOLDER = Path(os.environ["BISECT_DEPS_TRIAL_DIR"], "nox")
_NOTICE = "bisect-deps: nox installs nothing. If something is missing, add it to the sides, --project or --setup"


def adapt(sessions_module):
    """Act as `nox --reuse-existing-virtualenvs --no-install` would, if every session's venv were the trial's.

    nox's own `--no-venv` would not do: it renames sessions such as `tests-3.12`, and takes away `session.bin`.
    """
    sessions_module.SessionRunner._create_venv = _use_trials_venv
    sessions_module.Session.conda_install = _install_nothing


def _use_trials_venv(runner):
    from nox.virtualenv import VirtualEnv

    print(_NOTICE)
    runner.global_config.envdir = str(_WORK_FOLDER)
    runner.global_config.no_install = True
    runner.venv = VirtualEnv(str(_VENV), reuse_existing=True)
    runner.venv._reused = True


def _install_nothing(session, *arguments, **options):
    """Leave the mix as it is."""
