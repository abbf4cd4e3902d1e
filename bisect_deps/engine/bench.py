"""The equipment of one command: interpreter, uv, index, store and temporary folders, each made when first needed."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path

from bisect_deps.index import access, interpreter
from bisect_deps.index.interpreter import Interpreter
from bisect_deps.index.releases import Releases
from bisect_deps.index.uv import Uv
from bisect_deps.installs.store import Store
from bisect_deps.model.errors import BisectError
from bisect_deps.model.events import Listener
from bisect_deps.model.options import Options
from bisect_deps.redaction import Redactor
from bisect_deps.textfile import read_text
from bisect_deps.trials.jobs import Site
from bisect_deps.trials.workspace import Workspace


class Bench:
    def __init__(self, options: Options, listener: Listener | None = None) -> None:
        self.options, self.listener = options, listener or Listener()
        self.environ = dict(os.environ)
        self.uv = Uv(access.discover(options.indexes, options.torch_backend, self.environ))
        self.redactor = Redactor(self.environ)
        for text in [*map(str, options.given().values()), *(f"://{each}@" for each in self.uv.access.logins.values())]:
            self.redactor.learn(text)
        self.notes: list[str] = []
        self.cleanup = ExitStack()

    @contextmanager
    def in_use(self) -> Iterator[Bench]:
        """Cleans up on every way out, and keeps credentials out of errors."""
        try:
            with self.cleanup:
                try:
                    yield self
                finally:
                    self.uv.close()
        except BisectError as error:
            raise BisectError(self.redactor(str(error))) from None
        except OSError as error:
            raise BisectError(self.redactor(f"{error.filename or 'cannot work'}: {error.strerror or error}")) from None

    def note(self, text: str) -> None:
        """Said at once, and again in the result."""
        if (text := self.redactor(text)) not in self.notes:
            self.notes.append(text)
            self.listener.note(text)

    def working(self, what: str) -> None:
        self.listener.working(self.redactor(what))

    def find_python(self, request: str) -> Interpreter | None:
        def ask_uv(version: str) -> str | None:
            reply = self.uv.run(["python", "find", "--no-project", version])
            return reply.stdout.strip() if reply.ok else None

        return interpreter.find(request, ask_uv)

    def _required_python(self, request: str) -> Interpreter:
        if found := self.find_python(request):
            return found
        raise BisectError(
            f"Python {request} was not found; give its path, or get it with `uv python install {request}`"
        )

    @cached_property
    def base(self) -> Interpreter | None:
        request = self.options.base_env
        # uv would find the interpreter behind a bare name, and miss the environment that the name stands for.
        return self._required_python(shutil.which(request) or request) if request else None

    @cached_property
    def interpreter(self) -> Interpreter:
        asked = self._required_python(self.options.python) if self.options.python else None
        if asked and self.base and asked.markers["python_version"] != self.base.markers["python_version"]:
            raise BisectError(f"--python is {asked.version}, but --base-env is {self.base.version}; leave --python out")
        return self.base or asked or self._project_python() or interpreter.probe(sys.executable)

    def _project_python(self) -> Interpreter | None:
        for folder in ".venv", self.environ.get("VIRTUAL_ENV"):
            if folder and os.path.exists(os.path.join(folder, "bin", "python")):
                return self.find_python(folder)
        pinned = read_text(".python-version").split() if os.path.isfile(".python-version") else []
        return self.find_python(pinned[0]) if pinned else None

    @cached_property
    def state(self) -> Path:
        if self.options.state_dir:
            return Path(self.options.state_dir).expanduser().absolute()
        from platformdirs import user_cache_path

        return user_cache_path("bisect-deps")

    @cached_property
    def workspace(self) -> Workspace:
        workspace = self.cleanup.enter_context(closing(Workspace(self.state / "work")))
        (workspace.folder / ".gitignore").write_text("*\n")  # git and Ray pass it by, should it be in the project
        return workspace

    @cached_property
    def site(self) -> Site:
        return Site(self.interpreter, self.base, self.uv.access, self.environ, self.redactor)

    @cached_property
    def store(self) -> Store:
        return Store(self.uv, self.interpreter, self.base, self.workspace.subfolder("store"))

    @cached_property
    def releases(self) -> Releases:
        return self.cleanup.enter_context(closing(Releases(self.uv, self.interpreter)))
