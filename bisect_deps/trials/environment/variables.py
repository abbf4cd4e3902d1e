"""The canary's variables: the user's own, with the trial's environment active and nothing shared between trials."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from bisect_deps.index.access import Access
from bisect_deps.index.interpreter import Interpreter
from bisect_deps.installs.contents import Contents
from bisect_deps.trials.environment.interface import Environment, VariableChanges
from bisect_deps.trials.jobs import Host
from bisect_deps.trials.runners.settings import documented_settings

TEMPORARY_FILES = "tmp"  # the subfolder of the trial's folder that TMPDIR names
COMPILE_CACHES = (
    "CUDA_CACHE_PATH",
    "CUPY_CACHE_DIR",
    "FLASHINFER_WORKSPACE_BASE",
    "NUMBA_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "VLLM_CACHE_ROOT",
)
CACHES_IF_SET = ("JAX_COMPILATION_CACHE_DIR", "PYTORCH_KERNEL_CACHE_PATH", "TEMP", "TMP")
# Each would send Python or an installer somewhere other than the trial's environment.
MISLEADING = ("PIP_PREFIX", "PIP_PYTHON", "PIP_ROOT", "PIP_TARGET", "PIP_USER", "PYTHONHOME", "UV_SYSTEM_PYTHON")
FIRST_PYTHON_WITH_PYCACHE_PREFIX = (3, 8)


def wheel_libraries(packages: Iterable[Contents]) -> list[str]:
    """Return the packages' `nvidia/**/lib` folders, relative to site-packages."""
    folders: set[str] = set()
    for contents in packages:
        folders.update(path.rpartition("/")[0] for path in contents.files if path.startswith("nvidia/"))
    return sorted(folder for folder in folders if folder.endswith("/lib"))


def changes_for(host: Host, environment: Environment, trial_folder: Path, libraries: list[str]) -> VariableChanges:
    """Return a trial's changes to the user's variables, sorted by name. `libraries` go first on the library path."""
    user = host.environ
    changes: VariableChanges = {
        "BISECT_DEPS_SITE_PACKAGES": environment.site_packages,
        "BISECT_DEPS_TRIAL_DIR": str(trial_folder),
        **environment.activation(user),
        **documented_settings(user, environment.root, trial_folder),
        **_private_caches(user, trial_folder),
        **_installer_limits(user),
        **_bytecode_writing(user, environment.interpreter),
        **_indexes(host.access),
    }
    if libraries:
        changes["LD_LIBRARY_PATH"] = _library_path(user, environment.site_packages, libraries)
    return dict(sorted(changes.items()))


def applied(environ: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    """Return a copy of `environ` with the changes made."""
    merged = {**environ, **changes}
    return {name: value for name, value in merged.items() if value is not None}


def _private_caches(user: Mapping[str, str], trial_folder: Path) -> VariableChanges:
    """Send temporary files and compiled kernels to the trial's own folder."""
    temporary = str(trial_folder / TEMPORARY_FILES)
    changes: VariableChanges = {"TMPDIR": temporary}
    for name in COMPILE_CACHES:
        changes[name] = str(trial_folder / name.lower())
    for name in CACHES_IF_SET:
        if name in user:
            changes[name] = temporary
    return changes


def _installer_limits(user: Mapping[str, str]) -> VariableChanges:
    """Keep the canary's uv and pip from replacing the mix, or reaching beyond the trial."""
    changes: VariableChanges = {
        "UV_LINK_MODE": "copy",  # a hard link would let the canary edit uv's cache
        "UV_NO_SYNC": "1",
    }
    for name in MISLEADING:
        if name in user:
            changes[name] = None
    return changes


def _bytecode_writing(user: Mapping[str, str], interpreter: Interpreter) -> VariableChanges:
    """Have bytecode written only where PYTHONPYCACHEPREFIX keeps it out of the user's tree and the base environment."""
    version = tuple(int(part) for part in interpreter.markers["python_version"].split("."))
    if version < FIRST_PYTHON_WITH_PYCACHE_PREFIX:
        return {"PYTHONDONTWRITEBYTECODE": "1"}
    if "PYTHONDONTWRITEBYTECODE" in user:
        return {"PYTHONDONTWRITEBYTECODE": None}
    return {}


def _indexes(access: Access) -> VariableChanges:
    """Point the canary's uv and pip at the indexes that the user asked for."""
    asked = access.asked
    changes: VariableChanges = {}
    if asked.index_url:
        changes["UV_DEFAULT_INDEX"] = changes["PIP_INDEX_URL"] = asked.index_url
    if asked.extra_index_urls:
        changes["UV_INDEX"] = changes["PIP_EXTRA_INDEX_URL"] = " ".join(asked.extra_index_urls)
    if asked.find_links:
        changes["PIP_FIND_LINKS"] = " ".join(_as_url(link) for link in asked.find_links)
    if asked.no_index:
        changes["PIP_NO_INDEX"] = "1"
    if access.torch_backend:
        changes["UV_TORCH_BACKEND"] = access.torch_backend
    return changes


def _as_url(link: str) -> str:
    """Return a path as a URL, which holds no space for pip to split it at."""
    if "://" in link:
        return link
    return Path(link).as_uri()


def _library_path(user: Mapping[str, str], site_packages: str, libraries: list[str]) -> str:
    folders = [f"{site_packages}/{library}" for library in libraries]
    if users_path := user.get("LD_LIBRARY_PATH"):
        folders.append(users_path)
    return os.pathsep.join(folders)
