"""Which packages must be built from source, and which must come as wheels."""

from __future__ import annotations

from dataclasses import dataclass

from packaging.utils import canonicalize_name

ALL = ":all:"
NONE = ":none:"


@dataclass(frozen=True)
class Binaries:
    """What `--no-binary` and `--only-binary` say. Each holds names, or ALL. A name outranks ALL."""

    no_binary: frozenset[str] = frozenset()
    only_binary: frozenset[str] = frozenset()

    def with_no_binary(self, names: str) -> Binaries:
        """Apply one more `--no-binary`, whose value is a list with commas."""
        no_binary, only_binary = _choose(names, self.no_binary, self.only_binary)
        return Binaries(no_binary, only_binary)

    def with_only_binary(self, names: str) -> Binaries:
        only_binary, no_binary = _choose(names, self.only_binary, self.no_binary)
        return Binaries(no_binary, only_binary)

    def then(self, later: Binaries) -> Binaries:
        """Apply options that outrank these."""
        result = self
        if ALL in later.no_binary:
            result = result.with_no_binary(ALL)
        if ALL in later.only_binary:
            result = result.with_only_binary(ALL)
        result = result.with_no_binary(",".join(later.no_binary - {ALL}))
        return result.with_only_binary(",".join(later.only_binary - {ALL}))

    def refuses_wheels_of(self, name: str) -> bool:
        return name in self.no_binary or (ALL in self.no_binary and name not in self.only_binary)

    def refuses_sources_of(self, name: str) -> bool:
        return name in self.only_binary or (ALL in self.only_binary and name not in self.no_binary)


def _choose(names: str, chosen: frozenset[str], opposite: frozenset[str]) -> tuple[frozenset[str], frozenset[str]]:
    """Add names to one option and take them from the other, as pip does."""
    for name in names.replace(",", " ").split():
        if name == ALL:
            chosen, opposite = frozenset([ALL]), frozenset()
        elif name == NONE:
            chosen = frozenset()
        else:
            chosen |= {canonicalize_name(name)}
            opposite -= {canonicalize_name(name)}
    return chosen, opposite
