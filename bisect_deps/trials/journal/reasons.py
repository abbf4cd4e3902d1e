"""Names what has changed since an earlier journal, for the user who expected it to resume."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from bisect_deps.trials.journal.fingerprint import GIT_INDEX_PREFIX, OVERLOOKED_PREFIX

_MOST_NAMED = 5
_SAME_WORK = ("purpose", "directory")  # a journal that differs in these is about something else
_SETTING_NAMES = {
    "command": "the canary",
    "files": "the recipe",
    "python": "the Python or its base environment",
    "gpus": "the number of GPUs",
}


def named_settings(settings: object) -> dict[str, object]:
    """Take `settings_key` apart, so that each setting can be compared on its own."""
    if not isinstance(settings, Mapping):
        return {}
    named = {name: value for name, value in settings.items() if name not in ("check", "variables")}
    named.update(settings.get("check", {}))
    named.update({f"${name}": value for name, value in settings.get("variables", {}).items()})
    return named


def is_same_work(before: Mapping[str, str], now: Mapping[str, str]) -> bool:
    return bool(before) and all(before.get(name) == now.get(name) for name in _SAME_WORK)


def about_settings(before: Mapping[str, str], now: Mapping[str, str]) -> str:
    changed = [name for name in now if name in before and before[name] != now[name]]
    return _listed(map(_setting_name, changed)) or "a secret in the commands or their variables"


def about_files(paths: Iterable[str]) -> str:
    return _listed(map(_file_name, paths))


def _setting_name(name: str) -> str:
    if name.startswith("$"):
        return name
    return _SETTING_NAMES.get(name, f"--{name.replace('_', '-')}")


def _file_name(path: str) -> str:
    if path.startswith(GIT_INDEX_PREFIX):
        return "the files that git has committed or staged"
    return path.removeprefix(OVERLOOKED_PREFIX)


def _listed(names: Iterable[str]) -> str:
    unique = sorted(set(names))
    text = ", ".join(unique[:_MOST_NAMED])
    if len(unique) > _MOST_NAMED:
        text += f" and {len(unique) - _MOST_NAMED} more"
    return text
