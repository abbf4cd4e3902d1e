"""What git knows of a project's files. Where there is no git or no repository, the answers are empty."""

from __future__ import annotations

from pathlib import Path

from bisect_deps.git import ask_git


def top_of(folder: Path) -> Path | None:
    if top := ask_git("rev-parse", "--show-toplevel", folder=folder).removesuffix("\n"):
        return Path(top)
    return None


def tracked_files(folder: Path) -> list[Path]:
    names = ask_git("ls-files", "-z", "--recurse-submodules", folder=folder).split("\0")
    return [folder / name for name in names if name]


def ignored_folders(folder: Path) -> set[Path]:
    names = ask_git(
        "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory", folder=folder
    ).split("\0")
    return {folder / name for name in names if name.endswith("/")}


def share_history(top: Path, copy: Path) -> None:
    """Make `copy` a repository at the same commit, with the same tags. It reads the original's objects in place."""
    copy.mkdir(parents=True, exist_ok=True)
    clone = copy / ".bisect-deps-clone"  # git clones only into an empty folder
    ask_git("clone", "--quiet", "--shared", "--no-checkout", "--template=", str(top), str(clone), folder=copy)
    if (clone / ".git").is_dir():
        (clone / ".git").rename(copy / ".git")
        clone.rmdir()
        ask_git("read-tree", "HEAD", folder=copy)
