"""Finds the sonames and symbols that came or went in native code.

A library holds its own soname, those that it needs, its symbols and its messages as plain strings. So no format is
parsed, and a file that is cut short or is not ELF does no harm.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import partial
from pathlib import PurePosixPath

from bisect_deps.evidence.changed_code import functions_run
from bisect_deps.evidence.explaining.diffs import LONGEST_LINE, diff_of_bytes, diff_of_names
from bisect_deps.evidence.explaining.failure import Failure, words_of
from bisect_deps.evidence.explaining.findings import CERTAIN, FAINT, LIKELY, POSSIBLE, STRONG, Finding
from bisect_deps.evidence.explaining.releases import Releases, is_library, module_name
from bisect_deps.evidence.names import libraries_in
from bisect_deps.model.functions import Occasion

_SYMBOL = re.compile(rb"\0([A-Za-z_][\w.]{3,200})(?=\0)")
_PRINTABLE = re.compile(rb"[ -~]*")
_UNDEFINED_SYMBOL = re.compile(r"undefined symbol: (\w+)|version [`'](\w[\w.]+)' not found")
# A compiler makes these up, and they change with every build.
_GENERATED = re.compile(r"__[Pp]yx|_ZN.*17h[0-9a-f]{16}E|_R[NI]|GCC_|.*\.\d+$|.*\.(?:cold|llvm)")
_MOST_BYTES_LISTED = 8 << 20
_MOST_SYMBOLS_COMPARED = 2000


def lost_libraries(failure: Failure, releases: Releases) -> Iterator[Finding]:
    """Yield the library that the error cannot find: one that went, or one that another now needs."""
    if "No such file" not in failure.message and "not found" not in failure.message:
        return
    libraries = [path for path in releases.changed if is_library(path)]
    for soname in sorted(libraries_in(failure.message)):
        stem = re.split(r"\.so|-[0-9a-f]{8}", soname)[0]
        if went := [path for path in libraries if _file_name(path) == soname and not releases.new.has(path)]:
            came = [path for path in libraries if not releases.old.has(path) and _file_name(path).startswith(stem)]
            came = [path for path in came if not _file_name(path)[len(stem)].isidentifier()]
            diff = partial(diff_of_names, [soname], [_file_name(path) for path in came], "sonames")
            yield Finding(went[0], CERTAIN, f"`{soname}` is gone", diff, missing=soname)
            continue
        for path, before, after in releases.contents(libraries):
            if _has_symbol(after, soname) and not _has_symbol(before, soname) and _file_name(path) != soname:
                earlier = re.findall(rb"%b[-.][\w.]*so[\d.]*" % re.escape(stem.encode()), before)
                earlier += re.findall(rb"%b\.so[\d.]*" % re.escape(stem.encode()), before)
                diff = partial(diff_of_names, sorted({name.decode() for name in earlier}), [soname], "needed")
                yield Finding(path, STRONG + (path in failure.opened), f"it now needs `{soname}`", diff)


def lost_symbols(failure: Failure, releases: Releases) -> Iterator[Finding]:
    """Yield the libraries that lost the missing name, and those that now need the undefined symbol."""
    undefined = [symbol or version for symbol, version in _UNDEFINED_SYMBOL.findall(failure.message)]
    homes = {home for missing in failure.missing for home in missing.homes}
    names = dict.fromkeys(undefined + [missing.name for missing in failure.missing if "." not in missing.name])
    libraries = [path for path in failure.files_of_interest(releases) if is_library(path) and releases.new.has(path)]
    libraries.sort(key=lambda path: path not in failure.opened)
    for name in names:
        for path, before, after in releases.contents(libraries):
            is_home = any(f"{home}.".startswith(f"{module_name(path)}.") for home in homes)
            if _has_symbol(before, name) and not _has_symbol(after, name):
                score = STRONG if is_home or name in undefined else LIKELY - 10 + 20 * (path in failure.opened)
                diff = partial(_diff_of_lost_symbol, name, before, after)
                yield Finding(path, score, f"`{name}` is gone from this library", diff, missing=name)
            elif name in undefined and _has_symbol(after, name) and not _has_symbol(before, name):
                score = STRONG + (_file_name(path) in failure.message)
                yield Finding(path, score, f"it now needs `{name}`", partial(diff_of_names, [], [name], "symbols"))


def changed_libraries(failure: Failure, releases: Releases) -> Iterator[Finding]:
    """Yield the compiled module in which the failure seems to be, when the error names nothing in it."""
    changed = [path for path in releases.changed if is_library(path) and releases.new.has(path)]
    in_frames = {module_name(frame.file.removeprefix("src/")) for stack in failure.stacks for frame in stack[:1]}
    called = {function.path for function in functions_run(failure.run, releases.new.listing, Occasion.COMPILED)}
    loaded = [path for path in changed if path in failure.opened or len(changed) == 1]
    last_words = words_of(failure.last_lines) - words_of(" ".join(releases.new.listing.top_modules))
    for path in changed:
        if module_name(path) in in_frames:
            score, reason = POSSIBLE + 5, "the error comes from this compiled module, which differs"
        elif failure.is_crash and loaded == [path]:
            score, reason = LIKELY, "the canary crashed, and no other library of the package that it loaded differs"
        elif failure.is_crash and _file_name(path).partition(".")[0].strip("_").removesuffix("s") in last_words:
            score, reason = LIKELY, "the line that crashed names this compiled module, which differs"
        elif path in called:
            score, reason = POSSIBLE - 5, "the canary calls this compiled module, which differs"
        elif loaded == [path] and releases.few_edits == []:
            score, reason = FAINT + 5, "only this compiled module differs"
        else:
            continue
        yield Finding(path, score, reason, partial(_diff_of_symbols, path, failure, releases))


def string_around(data: bytes, words: str) -> str:
    """Return the printable text from these words on. Rust puts no end to its strings, so it may run into the next."""
    start = data.find(words.encode())
    string = _PRINTABLE.match(data, start, start + LONGEST_LINE // 2)
    return string[0].decode() if string else words


def _has_symbol(data: bytes, name: str) -> bool:
    return re.search(rb"%b(?<![A-Za-z0-9]%b)\0" % ((re.escape(name.encode()),) * 2), data) is not None


def _symbols_in(data: bytes) -> set[str]:
    return {symbol.decode() for symbol in set(_SYMBOL.findall(data, 0, _MOST_BYTES_LISTED))}


def _diff_of_lost_symbol(name: str, before: bytes, after: bytes) -> str:
    came = sorted(symbol for symbol in _symbols_in(after) - _symbols_in(before) if symbol[:4] == name[:4])
    return diff_of_names([name], get_close_matches(name, came[:_MOST_SYMBOLS_COMPARED], 2, cutoff=0.85), "symbols")


def _diff_of_symbols(path: str, failure: Failure, releases: Releases) -> str:
    def most_telling(symbols: set[str]) -> list[str]:
        # Without an underscore, a short string is as likely to be machine code.
        named = sorted(each for each in symbols if "_" in each and len(each) > 7 and not _GENERATED.match(each))
        return sorted(named[:_MOST_SYMBOLS_COMPARED], key=lambda symbol: -len(words_of(symbol) & failure.words.keys()))

    for _, before, after in releases.contents([path]):
        old, new = _symbols_in(before), _symbols_in(after)
        symbols = diff_of_names(most_telling(old - new), most_telling(new - old), "symbols")
        return symbols or diff_of_bytes(before, after)
    return ""


def _file_name(path: str) -> str:
    return PurePosixPath(path).name
