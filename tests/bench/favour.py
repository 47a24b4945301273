"""An ordinary user's solver under the system daemon, beside another user's unpinned processes.

A login is a session of its own, and so has its own autogroup. The users are numbers without names.
"""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import peers
from harness import (
    BUILD,
    CPUS,
    Command,
    Comparison,
    Samples,
    Target,
    UnavailableError,
    Variables,
    background,
    cpu_ms_of,
    interleave,
    node_status,
    require,
    run,
    wait_until,
)

NEIGHBOURS = 4
SECONDS = 3
ALONE, ONE_LOGIN, FOUR_LOGINS = "alone", "beside one login", "beside four logins"
WITHOUT = "the same, with --no-favour"
BUSY, ASLEEP = "while the job runs", "while the job sleeps"
KILLED, ENDED = "after a killed daemon", "after the job"
SPIN = ["sh", "-c", "while :; do :; done"]


def as_user(uid: int) -> Command:
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", "env", "--chdir=/"]


@dataclass(frozen=True)
class Node:
    folder: Path
    env: Variables
    daemon: int

    def launch(self, ranks: int, *program: str | Path) -> Command:
        return [*as_user(54321), self.folder / "pinrun", "-n", str(ranks), *program]

    def favoured_cgroups(self) -> list[Path]:
        """Waits for the favour."""
        wait_until(
            lambda: any(job["favoured"] for job in node_status(self.env)["jobs"]),
            "the job was not favoured",
            patience=10,
        )
        ranks = node_status(self.env)["jobs"][0]["ranks"]
        lines = "".join(Path(f"/proc/{rank['pid']}/cgroup").read_text() for rank in ranks)
        found = re.findall(r"^\d+:(.*):(.*/pin-\w+)$", lines, re.MULTILINE)
        return [Path(f"/sys/fs/cgroup/{hierarchy}{path}") for hierarchy, path in found]


@contextmanager
def system_daemon(*options: str) -> Iterator[Node]:
    if os.geteuid() != 0 or len(CPUS) < 2:
        raise UnavailableError("it needs root, and two CPUs")
    with tempfile.TemporaryDirectory(prefix="pin-bench.", dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        for program in BUILD / "bin/pinrun", peers.MPICH.program("halo"):
            shutil.copy(program, folder)
        env = {"PIND_DIR": str(folder / "pind")}
        with background([BUILD / "bin/pind", "--system", *options], env) as daemon:
            wait_until((folder / "pind/socket").exists, "the system daemon did not start")
            status = node_status(env)["daemon"]
            if status["favour"] == "none" and not options:
                raise UnavailableError(status["favour_note"])
            yield Node(folder, env, daemon.pid)


@contextmanager
def neighbours(logins: int, count: int = NEIGHBOURS) -> Iterator[Callable[[], float]]:
    """Gives a function for the milliseconds of CPU time that they have had."""
    script = 'for i in $(seq "$0"); do "$@" & done; wait'
    login = [*as_user(54322), "sh", "-c", script, str(count // max(logins, 1)), *SPIN]
    with ExitStack() as stack:
        shells = [stack.enter_context(background(login)) for _ in range(logins)]

        def spinners() -> list[int]:
            lists = (Path(f"/proc/{each.pid}/task/{each.pid}/children") for each in shells)
            return [int(pid) for children in lists for pid in children.read_text().split()]

        yield lambda: sum(map(cpu_ms_of, spinners()))


def solve(node: Node, ranks: int) -> float:
    """The whole run is timed, with its start, when it is not favoured yet."""
    launch = node.launch(ranks, node.folder / "halo", str(10**9), str(SECONDS))
    said = run(launch, env=node.env).outputs[0]
    times = re.findall(r"(\S+) us per step, \d+ steps, result correct$", said, re.MULTILINE)
    require(times, f"the solver said: {said}")
    return float(times[0])


def time_step(ranks: int, logins: int, *options: str) -> float:
    with system_daemon(*options) as node, neighbours(logins):
        return solve(node, ranks)


def count_cores() -> int:
    return len(node_status()["cores"])


def beside_neighbours(title: str, ranks: int, bound: float) -> Comparison:
    contenders = {
        ALONE: partial(time_step, ranks, 0),
        ONE_LOGIN: partial(time_step, ranks, 1),
        FOUR_LOGINS: partial(time_step, ranks, NEIGHBOURS),
        WITHOUT: partial(time_step, ranks, NEIGHBOURS, "--no-favour"),
    }
    targets = [Target(name, "<=", bound, [ALONE], paired=True) for name in (ONE_LOGIN, FOUR_LOGINS)]
    return Comparison(title, "us", partial(interleave, contenders), 7, targets)


def neighbours_share(*program: str) -> float:
    """In percent of the machine, with every core claimed and as many neighbours as it takes."""
    with (
        system_daemon() as node,
        neighbours(NEIGHBOURS, NEIGHBOURS * len(CPUS)) as used_ms,
        background(node.launch(count_cores(), *program), node.env),
    ):
        node.favoured_cgroups()
        time.sleep(1)
        start, before = time.perf_counter(), used_ms()
        time.sleep(SECONDS)
        return (used_ms() - before) / (time.perf_counter() - start) / 10 / len(CPUS)


def count_left(end: Callable[[Node, subprocess.Popen[bytes]], None]) -> float:
    with system_daemon() as node, background(node.launch(1, "sleep", "60"), node.env) as job:
        cgroups = node.favoured_cgroups()
        require(cgroups, "the job had no cgroup")
        end(node, job)
        time.sleep(0.5)
        return sum(cgroup.exists() for cgroup in cgroups)


def measure_left(rounds: int) -> Samples:
    endings = {
        ENDED: partial(count_left, lambda _, job: job.terminate()),
        KILLED: partial(count_left, lambda node, _: os.kill(node.daemon, signal.SIGKILL)),
    }
    return interleave(endings, rounds)


def comparisons() -> Iterator[Comparison]:
    cores = count_cores()
    title = "A solver beside another user's four busy processes"
    yield beside_neighbours(f"{title}, with a core left unclaimed", cores - 1, 1.1)
    yield beside_neighbours(f"{title}, with every core claimed", cores, 1.4)
    shares = {
        BUSY: partial(neighbours_share, *SPIN),
        ASLEEP: partial(neighbours_share, "sleep", "60"),
    }
    yield Comparison(
        "The other user's part of a machine whose cores are all claimed",
        "%",
        partial(interleave, shares),
        3,
        [Target(BUSY, ">=", 10), Target(ASLEEP, ">=", 95)],
    )
    targets = [Target(ENDED, "<=", 0), Target(KILLED, "<=", 0)]
    yield Comparison("Cgroups that the favour leaves behind", "cgroups", measure_left, 3, targets)
