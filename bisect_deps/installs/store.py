"""Every release that a run needs, installed once by uv. No canary ever sees these files."""

from __future__ import annotations

import re
import shutil
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bisect_deps.index.interpreter import Interpreter
from bisect_deps.index.uv import Reply, Uv, timestamp
from bisect_deps.installs.base_env import BaseEnv
from bisect_deps.installs.clashes import find_clashes
from bisect_deps.installs.contents import Broken, Contents, Tools, Unavailable, installed_in
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Indexes, Mix, Package, normalise, parse_version

Fetched = Contents | Broken | Unavailable
Order = tuple[Package, frozenset[Package]]  # a package, and the tools to build it with


class Store:
    def __init__(self, uv: Uv, interpreter: Interpreter, base: Interpreter | None, folder: Path) -> None:
        self.uv, self.folder, self.python = uv, folder, interpreter.executable
        self.base = BaseEnv(base)
        self._fetched: dict[Order, Fetched] = {}
        self._lock = threading.Lock()

    def fetch(self, packages: Iterable[Package]) -> dict[Package, Fetched]:
        return self._fetch([(package, frozenset()) for package in packages if not package.builds])

    def fetch_mix(self, mix: Mix) -> dict[Package, Fetched]:
        orders = [(each, mix.tools_for(each.name) if each.is_built else frozenset()) for each in mix.installed]
        return self._fetch(orders)

    def contents(self, mix: Mix) -> dict[str, Contents]:
        return {package.name: each for package, each in self.fetch_mix(mix).items() if isinstance(each, Contents)}

    def remember(self, package: Package, tools: frozenset[Package], fetched: Fetched) -> None:
        """A build that chose its own tools need not be repeated when those very tools are asked for."""
        self._fetched[package, tools] = fetched

    def forget(self, package: Package) -> None:
        self._fetched.pop((package, frozenset()), None)

    def _fetch(self, orders: Sequence[Order]) -> dict[Package, Fetched]:
        if any(order not in self._fetched for order in orders):
            with self._lock:
                batches = self._batches([order for order in dict.fromkeys(orders) if order not in self._fetched])
                pool = ThreadPoolExecutor(4)
                try:
                    list(pool.map(self._install, batches))
                finally:
                    pool.shutdown(wait=False, cancel_futures=True)
        return {order[0]: self._fetched[order] for order in orders}

    def _batches(self, orders: list[Order]) -> list[list[Order]]:
        batches: defaultdict[object, list[Order]] = defaultdict(list)
        seen: defaultdict[str, int] = defaultdict(int)
        for order in orders:
            package = order[0]
            if in_base := self.base.match(package):
                self._fetched[order] = in_base
                continue
            seen[package.name] += 1
            alone = package.is_built or package.is_local
            batches[order if alone else (self._indexes(package), package.as_of, seen[package.name])].append(order)
        return list(batches.values())

    def _indexes(self, package: Package) -> Indexes:
        return self.uv.access.indexes_for(package.indexes, package.name)

    def _install(self, batch: list[Order], second_try: bool = False) -> None:
        prefix = Path(tempfile.mkdtemp(dir=self.folder))
        reply = self._run_uv(batch, prefix, second_try)
        tools = _tools_in(reply) if batch[0][0].is_built else ()
        if reply.ok:
            self._collect(batch, prefix, tools, second_try)
        elif not second_try and "no version of" in reply.message:
            self._install(batch, second_try=True)
        elif len(batch) > 1:
            # uv stops at the first package that it cannot have; we want to know of each.
            headline = normalise(reply.message.partition("[std")[0])
            named = [each for each in batch if re.search(rf"(?<![\w-]){each[0].name}(==|`| @| was)", headline)]
            named = named if 0 < len(named) < len(batch) else batch[: len(batch) // 2]
            self._install(named, second_try)
            self._install([order for order in batch if order not in named], second_try)
        elif reply.failed_build or not re.search("No solution found|not found|404|incompatible|Unnamed", reply.message):
            self._fetched[batch[0]] = Broken(reply.message, tools)
        else:
            self._fetched[batch[0]] = Unavailable(" ".join(reply.message.split("cause: ")[-1].split()))

    def _run_uv(self, batch: list[Order], prefix: Path, second_try: bool) -> Reply:
        first, tools = batch[0]
        arguments: list[str | Path] = ["pip", "install", "--no-deps", "-r", "-", "-p", self.python, "--prefix", prefix]
        # As pip does, look in later indexes for this exact version. Not at first: uv would then pass over a refused
        # login in silence, and take a public namesake.
        if second_try and "UV_INDEX_STRATEGY" not in self.uv.access.environ:
            arguments += ["--index-strategy", "unsafe-first-match"]
        if first.as_of:
            arguments += ["--exclude-newer", timestamp(first.as_of)]
        # uv's copy may be older than the index's page, the folder's wheel or the project's tree.
        if second_try or first.is_local or self._indexes(first).no_index:
            arguments += ["--refresh"]
        lines = "\n".join(_requirement_line(package) for package, _ in batch)
        if not first.is_built:
            with _tree_left_clean(first):
                return self.uv.run(arguments, self._indexes(first), lines)
        # An empty cache, since uv reuses a wheel that it built with other tools, at times even when told to refresh.
        constraints = prefix / "build-constraints.txt"
        constraints.write_text("".join(f"{tool.requirement}\n" for tool in tools))
        arguments += ["--verbose", "--cache-dir", prefix / "cache", "--build-constraints", constraints.as_uri()]
        arguments += [
            f"--exclude-newer-package={name}=false" for name in {tool.name for tool in tools} | self.uv.undated
        ]
        return self.uv.run(arguments, self._indexes(first), lines)

    def _collect(self, batch: list[Order], prefix: Path, tools: Tools, second_try: bool) -> None:
        site = str(next(prefix.glob("lib/*/site-packages"), prefix))
        present = installed_in(site)
        found = {}
        for package, _ in batch:
            info = next(iter(present.values()), None) if len(batch) == 1 else present.get(package.name)
            found[package.name] = contents = Contents(site, info or "", tools=tools)
            asked, got = parse_version(package.version), parse_version(contents.version)
            if not info or (asked and got and not package.url and asked.public != got.public and asked != got):
                raise BisectError(
                    f"uv was asked for {package.requirement} and installed {contents.version or 'nothing'}"
                )
        # Packages that share a path have overwritten each other here, so each gets a folder of its own.
        shared = {name for owners in find_clashes(found, by_content=False).values() for name in owners}
        for order in batch:
            if order[0].name in shared:
                self._install([order], second_try)
            else:
                self._fetched[order] = found[order[0].name]


def _requirement_line(package: Package) -> str:
    if package.is_local:
        return f"{'-e ' * package.editable}{package.url}"
    return package.requirement + "".join(f" --hash={digest}" for digest in sorted(package.hashes))


def _tools_in(reply: Reply) -> Tools:
    """Only uv's verbose log shows what a build asked for while it ran."""
    lines = re.findall(r"^DEBUG Installing (?:build requirements?: (.*)|(`.*`) in `)", reply.log, re.MULTILINE)
    pins = [pin for line in lines for pin in re.findall(r"([\w.-]+)==([\w.!+]+)", "".join(line))]
    return tuple(sorted(dict(reversed(pins)).items()))


@contextmanager
def _tree_left_clean(package: Package) -> Iterator[None]:
    """setuptools leaves folders in a project that it builds."""
    root = Path(unquote(urlsplit(package.url or "").path))

    def litter() -> set[Path]:
        patterns = ("*.egg-info", "*/*.egg-info", "build") if package.is_local else ()
        return {path for pattern in patterns for path in root.glob(pattern)}

    before = litter()
    try:
        yield
    finally:
        for path in litter() - before:
            shutil.rmtree(path, ignore_errors=True)
