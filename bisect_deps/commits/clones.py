"""Our own clone of a package's repository. A clone that the user already has is only ever read."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from bisect_deps.git import ask_git, git
from bisect_deps.model.errors import input_error
from bisect_deps.snapshots.projects import is_project

_URL = re.compile(r"(https?|ssh|git|file)://|[\w.-]+@[\w.-]+:")  # the last as in git@host:owner/name


@dataclass(frozen=True)
class Repository:
    """Where a package's history can be had."""

    place: str  # a URL, or the folder of a clone
    subdirectory: str | None = None  # the package's, if the user has said
    is_local: bool = False

    @classmethod
    def named(cls, word: str) -> Repository:
        """Read the value of --commits. Raise if it is neither a URL nor a whole clone."""
        place, _, subdirectory = word.removeprefix("git+").partition("#subdirectory=")
        if _URL.match(place):
            return cls(place, subdirectory or None)
        folder = Path(os.path.expanduser(place)).absolute()  # Path's own raises for an unknown user
        if not folder.is_dir():
            raise input_error(place, None, "is no folder; --commits takes a URL, the folder of a clone, or `auto`")
        if not ask_git("rev-parse", "--git-dir", folder=folder):
            raise input_error(place, None, "is not in a git repository, which --commits needs")
        if ask_git("rev-parse", "--is-shallow-repository", folder=folder).strip() == "true":
            raise input_error(place, None, "is a shallow clone; complete it with: git fetch --unshallow --tags")
        top = ask_git("rev-parse", "--show-toplevel", folder=folder).removesuffix("\n")
        if not subdirectory and is_project(folder):
            subdirectory = ask_git("rev-parse", "--show-prefix", folder=folder).removesuffix("\n")
        return cls(top or str(folder), subdirectory or None, is_local=True)

    @property
    def url(self) -> str:
        """The URL, which for a clone is that of the repository that it came from."""
        if self.is_local:
            for remote in "upstream", "origin":  # the second may be a fork
                if url := ask_git("config", f"remote.{remote}.url", folder=Path(self.place)).strip():
                    return url
        return self.place

    def promisors(self) -> list[str]:
        """Return the URLs from which a partial clone fetches the files that it lacks."""
        if not self.is_local:
            return []
        folder = Path(self.place)
        urls = []
        for remote in ask_git("remote", folder=folder).split():
            if ask_git("config", "--bool", f"remote.{remote}.promisor", folder=folder).strip() == "true":
                urls.append(ask_git("config", f"remote.{remote}.url", folder=folder).strip())
        return urls


class Clone:
    def __init__(self, repository: Repository, folder: Path) -> None:
        self.repository = repository
        self.folder = folder
        options = ["--quiet", "--no-checkout", "--template=", "--origin=origin"]
        if repository.is_local:
            options.append("--shared")
        git("clone", *options, "--", repository.place, str(folder))
        self.git("remote", "set-url", "origin", "--", repository.url)  # a submodule's URL may count from it
        for number, url in enumerate(repository.promisors()):  # what is fetched lands in our clone, not the user's
            self.git("config", "--", f"remote.promisor{number}.url", url)
            self.git("config", f"remote.promisor{number}.promisor", "true")

    def git(self, *arguments: str, stdin: str = "") -> str:
        return git("-c", f"core.hooksPath={os.devnull}", *arguments, folder=self.folder, stdin=stdin)

    def tags(self) -> list[str]:
        return self.git("for-each-ref", "--format=%(refname:strip=2)", "refs/tags").split()

    def commit_named(self, name: str) -> str | None:
        found = ask_git(
            "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}", folder=self.folder
        )
        return found.strip() or None

    def subject_of(self, commit: str) -> str:
        _header, _, subject = self.git("rev-list", "-1", "--format=%s", "--encoding=UTF-8", commit).partition("\n")
        return os.fsencode(subject).decode(errors="replace").strip()

    def parents_between(self, good: str, bad: str) -> dict[str, list[str]]:
        """Return the parents of each commit that `bad` has and `good` lacks, parents before children."""
        parents = {}
        for row in self.git("rev-list", "--parents", "--topo-order", "--reverse", bad, f"^{good}", "--").splitlines():
            commit, *its_parents = row.split()
            parents[commit] = its_parents
        return parents

    def check_out(self, commit: str) -> None:
        """Make the work tree that commit's, with nothing left of an earlier build."""
        self.git("checkout", "--quiet", "--force", "--detach", commit)
        self.git("clean", "--quiet", "-ffdx")
        if (self.folder / ".gitmodules").is_file():  # the build will tell whether one that is missing matters
            ask_git("submodule", "update", "--quiet", "--init", "--recursive", "--force", folder=self.folder)
