"""The canary's environment: the user's own, with the trial's venv active and nothing shared between trials."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from bisect_deps.installs.contents import Contents
from bisect_deps.trials.environment.venv import Venv
from bisect_deps.trials.jobs import Site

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
# Each would send Python or an installer somewhere other than the trial's venv.
MISLEADING = ("PIP_PREFIX", "PIP_PYTHON", "PIP_ROOT", "PIP_TARGET", "PIP_USER", "PYTHONHOME", "UV_SYSTEM_PYTHON")


def wheel_libraries(packages: Iterable[Contents]) -> list[str]:
    """The `nvidia/**/lib` folders, relative to site-packages."""
    paths = (path for contents in packages for path in contents.files if path.startswith("nvidia/"))
    return sorted({folder for path in paths if (folder := path.rpartition("/")[0]).endswith("/lib")})


def changes_for(site: Site, venv: Venv, folder: Path, libraries: list[str]) -> dict[str, str | None]:
    """The variables to set, and with None those to unset."""
    user, asked = site.environ, site.access.asked
    active = os.path.join(user["VIRTUAL_ENV"], "bin") if user.get("VIRTUAL_ENV") and not site.base else None
    path = [entry for entry in user.get("PATH", os.defpath).split(os.pathsep) if entry != active]
    changes: dict[str, str | None] = {
        "BISECT_DEPS_SITE_PACKAGES": venv.site,
        "BISECT_DEPS_TRIAL_DIR": str(folder),
        "PATH": os.pathsep.join([f"{venv.root}/bin", *path]),
        "PYTHONPYCACHEPREFIX": venv.bytecode,
        "TMPDIR": str(folder / "tmp"),
        "UV_LINK_MODE": "copy",  # a hard link would let the canary edit uv's cache
        "UV_NO_SYNC": "1",
        "UV_PROJECT_ENVIRONMENT": venv.root,
        "UV_PYTHON": venv.python,
        "VIRTUAL_ENV": venv.root,
    }
    changes.update({name: str(folder / name.lower()) for name in COMPILE_CACHES})
    changes.update({name: str(folder / "tmp") for name in CACHES_IF_SET if name in user})
    changes.update({name: None for name in MISLEADING if name in user})
    # With the prefix, bytecode lands in our folder and never in the user's tree or the base environment.
    if tuple(map(int, site.interpreter.markers["python_version"].split("."))) < (3, 8):
        changes["PYTHONDONTWRITEBYTECODE"] = "1"
    elif "PYTHONDONTWRITEBYTECODE" in user:
        changes["PYTHONDONTWRITEBYTECODE"] = None
    if libraries:
        own = [f"{venv.site}/{library}" for library in libraries]
        changes["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, [*own, user.get("LD_LIBRARY_PATH")]))
    if asked.index_url:
        changes.update(dict.fromkeys(("UV_DEFAULT_INDEX", "PIP_INDEX_URL"), asked.index_url))
    if asked.extra_index_urls:
        changes.update(dict.fromkeys(("UV_INDEX", "PIP_EXTRA_INDEX_URL"), " ".join(asked.extra_index_urls)))
    if asked.find_links:
        changes["PIP_FIND_LINKS"] = " ".join(
            each if "://" in each else Path(each).as_uri() for each in asked.find_links
        )
    if asked.no_index:
        changes["PIP_NO_INDEX"] = "1"
    if site.access.torch_backend:
        changes["UV_TORCH_BACKEND"] = site.access.torch_backend
    return dict(sorted(changes.items()))


def applied(environ: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in {**environ, **changes}.items() if value is not None}
