"""Runs one command, and ends everything that it started. A script of its own, which imports little.

The order comes on stdin, and the report goes to stdout. The command writes to our stderr. When stdin closes, because
the trial was cancelled or bisect-deps was killed, the command is ended too.
"""

import marshal
import os
import select
import signal
import sys
import time

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
SHORTEST_RUN = 0.1  # so that a start which we count is one that the command got to see
TIME_TO_TERMINATE, TIME_TO_DIE = 1.0, 30.0


def prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def descendants() -> "list[int]":
    children: dict[int, list[int]] = {}
    for pid in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc/self") else []):
        try:
            with open(f"/proc/{pid}/stat", "rb") as stream:
                parent = stream.read().rpartition(b")")[2].split()[1]
        except (OSError, IndexError):
            continue
        children.setdefault(int(parent), []).append(int(pid))
    found = list(children.get(os.getpid(), []))
    for pid_found in found:
        found += children.get(pid_found, [])
    return found


def name_of(pid: int) -> str:
    """The program, and for an interpreter its script or module. Empty for a process that has ended."""
    try:
        with open(f"/proc/{pid}/cmdline", "rb") as stream:
            words = [word for word in os.fsdecode(stream.read()).split("\0") if word]
    except OSError:
        return ""
    names = [os.path.basename(word) for word in words]
    if names and names[0].startswith("python"):
        return " ".join(["python", *([] if "-c" in words else [name for name in names[1:] if name[:1] != "-"][:1])])
    return "".join(names[:1])


class Family:
    def __init__(self, leader: int) -> None:
        self.leader = leader
        self.status: int | None = None

    def reap(self) -> bool:
        """Whether any process is left. Orphans are ours to adopt, so no child means no descendant."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.leader:
                    self.status = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def wait(self, seconds: float, sending: "signal.Signals | None" = None) -> None:
        deadline = time.monotonic() + seconds
        while self.reap() and time.monotonic() < deadline:
            if sending:
                self.send(sending)
            time.sleep(0.01)

    def send(self, number: signal.Signals) -> None:
        for pid in [-self.leader, *(descendants() if self.reap() else [])]:
            try:
                os.kill(pid, number)
            except OSError:
                continue


def start(command: "list[str]", directory: str, environ: "dict[str, str]") -> int:
    if pid := os.fork():
        return pid
    try:
        os.setsid()
        prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        for number in signal.SIGPIPE, signal.SIGXFSZ:  # which Python ignores
            signal.signal(number, signal.SIG_DFL)
        os.chdir(directory)
        os.execve(command[0], command, environ)
    except OSError as error:
        os.write(2, f"{error}\n".encode())
    finally:
        os._exit(127)


def main() -> None:
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
        signal.signal(number, lambda *_: None)
    try:
        command, directory, environ, timeout, grace = marshal.load(sys.stdin.buffer)
    except EOFError:
        return
    family, began = Family(start(command, directory, environ)), time.monotonic()
    timed_out = False
    while family.reap() and family.status is None:
        ready = select.select([0, woken], [], [], max(began + timeout - time.monotonic(), 0) if timeout else None)[0]
        timed_out = not ready
        if timed_out or 0 in ready or set(os.read(woken, 4096)) != {signal.SIGCHLD}:
            time.sleep(max(began + SHORTEST_RUN - time.monotonic(), 0))
            break
    status, seconds = family.status, time.monotonic() - began
    family.wait(grace if status is not None else 0)
    survivors = sorted(filter(None, map(name_of, descendants()))) if family.reap() and status is not None else []
    family.send(signal.SIGTERM)
    family.wait(TIME_TO_TERMINATE)
    family.send(signal.SIGKILL)
    family.wait(TIME_TO_DIE, sending=signal.SIGKILL)
    os.write(1, marshal.dumps((status, timed_out, survivors, seconds)))


if __name__ == "__main__":
    main()
    os._exit(0)
