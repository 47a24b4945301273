"""Launches over ssh, on the pretend hosts of tests/cluster/rig.

The rig runs this file on its first host, which only launches: every rank is behind a login.
"""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import hello
import peers
from harness import (
    BUILD,
    PINRUN,
    ROOT,
    Command,
    Comparison,
    FailedError,
    Samples,
    Target,
    UnavailableError,
    children_cpu_ms,
    despite_hangs,
    interleave,
    interleave_figures,
    megabytes,
    require,
    run,
    wait_until,
)
from startup import through, timers

BARE_SSH, AGENT = "parallel ssh", "largest agent"
FIRST, REPEATED = "pinrun, first launch", "pinrun, repeated"
LOGIN, LOGIN_CPU = "from start to end", "CPU time on the near side"
DEBIAN = peers.MPICH, peers.OPEN_MPI


def end_ssh_masters() -> None:
    """Those that a launch has left for the next. The last ones end with the rig."""
    sockets = [path for path in Path(os.environ["PIND_DIR"]).glob("ssh-*/*") if path.is_socket()]
    run(*(["ssh", "-S", str(path), "-O", "exit", "any"] for path in sockets))
    wait_until(lambda: not any(map(Path.exists, sockets)), "an ssh master stays", pause=0.01)


def as_first_launch(timer: Callable[[], float]) -> float:
    end_ssh_masters()
    return timer()


def launch_times(hosts: list[str], rounds: int) -> Samples:
    where = "-host", ",".join(hosts), "-n", len(hosts)
    launches = {
        REPEATED: through(PINRUN, *where),
        BARE_SSH: lambda program: [["ssh", host, *program] for host in hosts],
        **{peer.name: through(*peer.launcher, *where) for peer in DEBIAN},
    }
    contenders = timers(launches, hosts)
    return interleave({FIRST: partial(as_first_launch, contenders[REPEATED]), **contenders}, rounds)


def time_hello(launcher: Command, peer: peers.Peer, nhosts: int) -> float:
    """Between hosts MPICH 4 can hang in MPI_Finalize under any launcher."""
    timer = partial(hello.time_hello, launcher, peer, nhosts, patience=5 + nhosts / 2)
    attempt = partial(as_first_launch, timer) if launcher[0] == PINRUN else timer
    return despite_hangs(attempt) if peer == peers.MPICH else attempt()


def hello_times(hosts: list[str], rounds: int) -> Samples:
    where = "-host", ",".join(hosts)
    run([PINRUN, *where, "true"])  # starts the daemons
    launchers: dict[str, Callable[[], float]] = {
        f"{peer.name}, {name}": partial(time_hello, [*launcher, *where], peer, len(hosts))
        for peer in DEBIAN
        for name, launcher in (("pinrun", [PINRUN]), (peers.OWN, peer.launcher))
    }
    return interleave(launchers, rounds)


def login_costs(hosts: list[str], rounds: int) -> Samples:
    """sshd is not among this process's children, so their CPU time is the near side's alone."""
    os.environ["PIN_SSH_REUSE"] = "0"
    launch = timers({"pinrun": through(PINRUN, "-host", hosts[0])}, hosts)["pinrun"]

    def costs() -> dict[str, float]:
        before = children_cpu_ms()
        return {LOGIN: launch(), LOGIN_CPU: children_cpu_ms() - before}

    return interleave_figures([costs], rounds)


def agent_memory(hosts: list[str], rounds: int) -> Samples:
    # A rank's parent is its host's agent.
    rank = ["sh", "-c", "grep VmHWM /proc/$PPID/status"]
    job: Command = [PINRUN, "-hosts", ",".join(hosts), "-n", str(len(hosts)), *rank]

    def largest_megabytes() -> float:
        peaks = [megabytes(line.split()[1]) for line in run(job).outputs[0].splitlines()]
        require(len(peaks) == len(hosts), f"only {len(peaks)} ranks reported")
        return max(peaks)

    return interleave({AGENT: largest_megabytes}, rounds)


def in_rig(measure: Callable[[list[str], int], Samples], nhosts: int, rounds: int) -> Samples:
    if not shutil.which("/usr/sbin/sshd"):
        raise UnavailableError("run scripts/install-packages tests/cluster/packages")
    rig: Command = ["env", f"RIG_KEEP={BUILD}", ROOT / "tests/cluster/rig", str(nhosts + 1)]
    inside = [sys.executable, "-B", __file__, measure.__name__, str(nhosts), str(rounds)]
    samples: Samples = json.loads(run([*rig, *inside], patience=300 * rounds).outputs[0])
    return samples


def comparisons() -> Iterator[Comparison]:
    for nhosts, rounds, of_hydra in (4, 11, 0.25), (16, 5, 0.4), (64, 2, 1):
        measure = partial(in_rig, launch_times, nhosts)
        targets = [
            Target(FIRST, "<=", 1.1, [BARE_SSH]),
            Target(REPEATED, "<=", of_hydra, [peers.MPICH.name]),
        ]
        title = f"A rank of true on each of {nhosts} hosts"
        yield Comparison(title, "ms", measure, rounds, targets)

    for nhosts, rounds, bounds in (4, 7, (0.95, 0.5)), (64, 1, (1, 1)):
        measure = partial(in_rig, hello_times, nhosts)
        targets = [
            Target(f"{peer.name}, pinrun", "<=", bound, [f"{peer.name}, {peers.OWN}"])
            for peer, bound in zip(DEBIAN, bounds, strict=True)
        ]
        title = f"MPI hello on {nhosts} hosts, first launch"
        yield Comparison(title, "ms", measure, rounds, targets)

    measure = partial(in_rig, agent_memory, 64)
    small = Target(AGENT, "<", 10)
    yield Comparison("Peak resident memory on 64 hosts, without PMIx", "MB", measure, 1, [small])


def main(measure: str, nhosts: str, rounds: str) -> None:
    hosts = [f"n{2 + number}" for number in range(int(nhosts))]
    try:
        json.dump(globals()[measure](hosts, int(rounds)), sys.stdout)
    except FailedError as reason:
        sys.exit(str(reason))


if __name__ == "__main__":
    main(*sys.argv[1:])
