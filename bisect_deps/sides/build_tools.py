"""Makes the tools that build a source release part of the mix, so that they can be searched like any package."""

from __future__ import annotations

from bisect_deps.index.uv import timestamp
from bisect_deps.installs.contents import Unavailable
from bisect_deps.installs.store import Store
from bisect_deps.model.events import Listener
from bisect_deps.model.packages import Mix, Package


def with_build_tools(mix: Mix, store: Store, listener: Listener) -> Mix:
    """Build each source release and local project as of its instant, and add the tools that it used to the mix."""
    for package in mix.installed:
        if not (package.is_built or package.is_local) or not package.as_of:
            continue
        listener.working(f"building {package.requirement} as of {timestamp(package.as_of)}")
        store.forget(package)
        built = store.fetch([package])[package]
        if isinstance(built, Unavailable):
            continue
        tools = frozenset(
            Package(name, version, indexes=package.indexes, builds=package.name, as_of=package.as_of)
            for name, version in built.tools
        )
        store.remember(package, tools, built)
        mix = mix.having(tools)
    return mix
