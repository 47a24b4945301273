"""Everyday workloads through the links, against the same lines under the own launcher.

The figure is the time until the last job has ended. Neither launcher gets an option for pinning.
"""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import peers
from harness import (
    CPUS,
    Command,
    Comparison,
    Samples,
    Target,
    background,
    interleave,
    require,
    wait_until,
)
from peers import OWN, Peer

LINK = "Pin's link"
ALL = len(CPUS)
SLOW_TO_START = {"openmpi5"}  # under the own launcher, by more than a workload takes


@dataclass(frozen=True)
class Job:
    ranks: int
    program: str  # one of those that are built for each library, or a path
    argument: object
    says: str = "result correct"
    variables: Sequence[str] = ()


@dataclass(frozen=True)
class Workload:
    title: str
    jobs: Sequence[Job]
    """Started together."""
    idle_holder: bool = False
    rounds: int = 3
    libraries: Sequence[Peer] = ()
    """Where not all of them would tell something new."""


def solver(ranks: int, steps: int) -> Job:
    return Job(ranks, "halo", steps)


HELLO = Job(ALL, "probe", "hello", f"rank 0 of {ALL}")
THREADED = Job(1, "threaded", 600)

WORKLOADS = (
    Workload("Four short jobs together, each on all cores", [HELLO] * 4),
    Workload("One solver on all cores", [solver(ALL, 40_000)]),
    Workload("One rank with OpenMP threads", [THREADED]),
    Workload("Two such ranks, as two jobs together", [Job(1, "threaded", 300)] * 2),
    Workload("A threaded job and a solver together", [Job(1, "threaded", 300), solver(1, 30_000)]),
    Workload(
        "A one-rank solver for each core, with OMP_NUM_THREADS=4",
        [Job(1, "halo", 30_000, variables=["OMP_NUM_THREADS=4"])] * ALL,
    ),
    Workload(
        "A long solver and four short ones together, of one rank each",
        [solver(1, 50_000), *[solver(1, 5000)] * 4],
    ),
    Workload("One-rank solvers together, one more than cores", [solver(1, 20_000)] * (ALL + 1)),
    Workload("One solver with one rank more than cores", [solver(ALL + 1, 100)]),
    Workload("A solver beside an idle job on all cores", [solver(ALL, 20_000)], idle_holder=True),
    Workload(
        "Six jobs of 'sleep 3' together, as under ctest -j6",
        [Job(2, "/bin/sleep", 3, says="")] * 6,
        rounds=1,
        libraries=[peers.OPEN_MPI, peers.MPICH],
    ),
)


def command(launcher: Command, peer: Peer, job: Job) -> Command:
    crowding = peer.crowding if job.ranks > ALL else ()
    ranks = "-n", str(job.ranks)
    program = peer.program(job.program), str(job.argument)
    return ["env", *job.variables, *launcher, *crowding, *ranks, *program]


def hold_idly(stack: ExitStack, launcher: Command) -> None:
    """Until the stack closes. The job is past its start when this returns."""
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    rank = "sh", "-c", 'touch "$0/rank.$$"; exec sleep 300', folder
    stack.enter_context(background([*launcher, "-n", str(ALL), *rank], env={"TMPDIR": folder}))
    wait_until(lambda: len(list(Path(folder).glob("rank.*"))) == ALL, "the idle job did not start")
    time.sleep(2)


def time_workload(launcher: Command, peer: Peer, workload: Workload) -> float:
    done = peers.run_apart([command(launcher, peer, job) for job in workload.jobs])
    for job, output in zip(workload.jobs, done.outputs, strict=True):
        require(job.says in output, f"under {launcher[0]}, {job.program} said: {output}")
    return done.ms / 1000


def measure(peer: Peer, workload: Workload, rounds: int) -> Samples:
    launchers = {LINK: peer.link, OWN: peer.launcher}
    with ExitStack() as stack:
        if workload.idle_holder:  # the own launcher does not care who started it
            hold_idly(stack, peer.link)
        contenders = {
            name: partial(time_workload, launcher, peer, workload)
            for name, launcher in launchers.items()
        }
        return interleave(contenders, rounds)


def comparisons() -> Iterator[Comparison]:
    for workload in WORKLOADS:
        for peer in workload.libraries or peers.installed():
            yield Comparison(
                f"{workload.title}, with {peer.name}",
                "s",
                partial(measure, peer, workload),
                1 if peer.library in SLOW_TO_START else workload.rounds,
                [Target(LINK, "<=", 1.1, [OWN], paired=True)],
            )
