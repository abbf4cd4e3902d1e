"""Load every native extension of a distribution or package, and name the library that is missing.

Usage: shared-libs:NAME

Each is loaded in a process of its own, after its top-level package, which may load libraries for it.
"""

import importlib.metadata
import importlib.util
import re
import subprocess
import sys
from pathlib import Path

LOAD = """
import ctypes, importlib, os, sys
try:
    ctypes.CDLL(sys.argv[1], os.RTLD_LAZY)
except OSError:
    try:
        importlib.import_module(sys.argv[2])
    except Exception:
        pass
    try:
        ctypes.CDLL(sys.argv[1], os.RTLD_LAZY)
    except OSError as error:
        sys.exit(str(error))
"""


def files_of(name):
    """Each file, with the top-level package that it is in."""
    try:
        return [(Path(file.locate()), file.parts[0]) for file in importlib.metadata.files(name) or []]
    except importlib.metadata.PackageNotFoundError:
        spec = importlib.util.find_spec(name)
        if spec is None:
            raise ModuleNotFoundError(f"No module named {name!r}") from None
        roots = spec.submodule_search_locations or []
        return [(path, name) for root in roots for path in Path(root).rglob("*")] or [(Path(spec.origin), name)]


problems = []
# A wheel's bundled libraries find each other only when an extension loads them.
native = [(path, top) for path, top in files_of(sys.argv[1]) if path.suffix == ".so" and not top.endswith(".libs")]
for path, top in sorted(native):
    done = subprocess.run([sys.executable, "-c", LOAD, str(path), top.split(".")[0]], capture_output=True, text=True)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or f"exit {done.returncode}"
        problems.append(f"{path.name} does not load: {cause}")
lacking_driver = [each for each in problems if re.search(r"lib(cuda|nvidia-ml)\.so[.\d]*: cannot open", each)]
if problems and problems == lacking_driver:
    print(f"no NVIDIA driver: {problems[0]}")
    sys.exit(125)
if problems:
    raise ImportError("\n".join(each for each in problems if each not in lacking_driver))
print(f"{len(native)} native extensions load")
