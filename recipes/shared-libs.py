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

# Run with the extension's path and its top-level package. Exits with the loader's message if it does not load.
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
# As in "libcuda.so.1: cannot open shared object file". The driver brings these libraries, and no wheel does.
MISSING_DRIVER = re.compile(r"lib(cuda|nvidia-ml)\.so[.\d]*: cannot open")


def files_of(name):
    """List each file of a distribution, or else of an importable package, with the top-level name that it is under."""
    try:
        files = importlib.metadata.files(name) or []
    except importlib.metadata.PackageNotFoundError:
        return [(path, name) for path in files_of_package(name)]
    return [(Path(file.locate()), file.parts[0]) for file in files]


def files_of_package(name):
    spec = importlib.util.find_spec(name)
    if spec is None:
        raise ModuleNotFoundError(f"No module named {name!r}") from None
    paths = []
    for folder in spec.submodule_search_locations or []:
        paths += Path(folder).rglob("*")
    return paths or [Path(spec.origin)]  # a lone module has no folder


def is_extension(path, top_level):
    # A wheel's bundled libraries, in NAME.libs, find each other only when an extension loads them.
    return path.suffix == ".so" and not top_level.endswith(".libs")


def load_error(path, top_level):
    """Load an extension in a new process. Return why it does not load, or None if it does."""
    package = top_level.split(".")[0]  # a lone extension is NAME.cpython-312-x86_64-linux-gnu.so
    done = subprocess.run([sys.executable, "-c", LOAD, str(path), package], capture_output=True, text=True)
    if done.returncode == 0:
        return None
    last_line = done.stderr.strip().rpartition("\n")[2]
    return last_line or f"exit {done.returncode}"


extensions = [(path, top_level) for path, top_level in files_of(sys.argv[1]) if is_extension(path, top_level)]
problems = []
for path, top_level in sorted(extensions):
    error = load_error(path, top_level)
    if error:
        problems.append(f"{path.name} does not load: {error}")

real_problems = [problem for problem in problems if not MISSING_DRIVER.search(problem)]
if real_problems:
    raise ImportError("\n".join(real_problems))
if problems:
    print(f"no NVIDIA driver: {problems[0]}")
    sys.exit(125)
print(f"{len(extensions)} native extensions load")
