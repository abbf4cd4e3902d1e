"""Learns from uv which indexes `--torch-backend` stands for.

That depends on the package, and for `auto` on the GPU's driver. uv has no command that says it. So it resolves the
package offline, and its log names each page that it would have requested.
"""

from __future__ import annotations

import re
import sys
import tempfile
from pathlib import Path

from bisect_deps.index.uv import Uv
from bisect_deps.model.errors import BisectError

_URL = re.compile(r"(?:https?|file)://[^\s`\"]+")


def torch_indexes(uv: Uv, backend: str, name: str) -> tuple[str, ...]:
    """Return the indexes that serve this package, best first. There are none if the backend does not apply to it."""
    with tempfile.TemporaryDirectory(prefix="bisect-deps-") as scratch:
        folder = Path(scratch)
        (folder / "requirements.in").write_text(name)
        usual_index = (folder / "usual-index").as_uri()
        command = [uv.executable, "pip", "compile", "requirements.in", "--torch-backend", backend, "-p", sys.executable]
        command += ["--offline", "--no-config", "--no-deps", "--no-build", "--default-index", usual_index]
        reply = uv.run_program(command, folder, {**uv.access.environ, "RUST_LOG": "uv_client=trace"})

    ending = f"/{name}/"
    indexes = [url.removesuffix(ending) for url in _URL.findall(reply.log) if url.endswith(ending)]
    if not indexes:
        raise BisectError(
            f"cannot learn from uv which index --torch-backend {backend} uses:\n{reply.message}\n"
            "Name that index with --extra-index-url instead."
        )
    return tuple(index for index in dict.fromkeys(indexes) if not index.startswith("file:"))
