"""How soon running jobs get other cores, by the masks that the kernel reports."""

import itertools
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean

import mixed
from harness import (
    BUILD,
    CPUS,
    PINRUN,
    Command,
    Comparison,
    Samples,
    Target,
    UnavailableError,
    background,
    interleave,
    interleave_figures,
    require,
    run,
    wait_until,
)
from peers import MPICH

WARM_UP, SECONDS = 3, 1
SOLVER: Command = [MPICH.program("halo"), str(10**9), str(SECONDS), str(WARM_UP)]
SPIN = "sh", "-c", "while :; do :; done"
# Idle until it gets SIGUSR1, and then busy on as many cores as the node has.
LENDER = f"""
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
signal.sigwait([signal.SIGUSR1])
any(os.fork() == 0 for _ in range({len(CPUS) - 1}))
while True: pass
"""

APART, ALONE, MOVED = "until they are apart", "alone", "after the move"
BACK, BESIDE = "until it has them again", "mpirun -n 1 true"


class Job:
    """A job of one rank, or of which only the first counts. It ends when the stack closes."""

    def __init__(self, stack: ExitStack, *words: str | Path, **env: str) -> None:
        self.log = Path(stack.enter_context(tempfile.TemporaryDirectory()), "log")
        self.log.touch()
        logged = "sh", "-c", 'exec "$@" >>"$0" 2>&1', self.log
        command = [*logged, PINRUN, "--report-bindings", *words]
        self.head: subprocess.Popen[bytes] = stack.enter_context(background(command, env))
        wait_until(lambda: self.find(r" pid (\d+) "), f"{words[-1]} did not start", patience=30)
        self.rank = int(self.find(r" pid (\d+) ")[0])

    def find(self, pattern: str) -> list[str]:
        return re.findall(pattern, self.log.read_text())

    def mask(self) -> set[int]:
        return os.sched_getaffinity(self.rank)

    def step_time(self) -> float:
        self.head.wait()
        times = self.find(r"([\d.]+) us per step, \d+ steps, result correct")
        require(times, f"the solver said: {self.log.read_text()}")
        return float(times[0])


def seconds_until(condition: Callable[[], object], complaint: str, patience: float) -> float:
    start = time.monotonic()
    wait_until(condition, complaint, patience, pause=0.005)
    return time.monotonic() - start


def alone() -> dict[str, float]:
    with ExitStack() as stack:
        return {ALONE: Job(stack, *SOLVER).step_time()}


def unstack() -> dict[str, float]:
    """One more solver than cores, of which all end but two that share a core."""
    with ExitStack() as stack:
        spinners = [Job(stack, *SPIN) for _ in CPUS[2:]]
        timed_from = time.monotonic() + WARM_UP
        jobs = [Job(stack, "--when-full", "share", *SOLVER) for _ in range(3)]
        time.sleep(0.5)  # in MPI_Init a rank visits every CPU
        pairs = itertools.combinations(jobs, 2)
        stacked = next((pair for pair in pairs if pair[0].mask() & pair[1].mask()), None)
        if not stacked:
            raise UnavailableError("no two solvers were put on one core")
        one, other = stacked
        for job in {*jobs, *spinners} - {one, other}:
            job.head.send_signal(signal.SIGTERM)
        patience = timed_from - time.monotonic()
        apart = seconds_until(lambda: not one.mask() & other.mask(), "they stayed", patience)
        return {APART: apart, MOVED: fmean([one.step_time(), other.step_time()])}


def take_back() -> float:
    with ExitStack() as stack:
        lender = Job(stack, sys.executable, "-S", "-c", LENDER, OMP_NUM_THREADS=str(len(CPUS)))
        whole = len(lender.mask())
        Job(stack, "--when-full", "wait", *SPIN)
        wait_until(lambda: len(lender.mask()) < whole, "the lender kept its mask", patience=5)
        time.sleep(0.5)
        os.kill(lender.rank, signal.SIGUSR1)
        return seconds_until(lambda: len(lender.mask()) == whole, "the cores stayed lent", 10)


def beside_idle_holder(rounds: int) -> Samples:
    with ExitStack() as stack:
        mixed.hold_idly(stack, MPICH.link)
        launch: Command = [BUILD / "compat/mpirun", "-n", "1", "true"]
        return interleave({BESIDE: lambda: run(launch).ms / 1000}, rounds)


def comparisons() -> Iterator[Comparison]:
    both: Samples = {}

    def step_times(rounds: int) -> Samples:
        both.update(interleave_figures([alone, unstack], rounds))
        return {name: both[name] for name in (ALONE, MOVED)}

    def delays(_rounds: int) -> Samples:
        if not both:
            raise UnavailableError("the solvers' figures are missing")
        return {APART: both[APART]}

    title = "A solver's step, for two jobs that shared a core until another came free"
    yield Comparison(title, "us", step_times, 5, [Target(MOVED, "<=", 1.1, [ALONE], paired=True)])
    title = "In the same runs, from the signal that ends the other job"
    yield Comparison(title, "s", delays, 1, [Target(APART, "<=", 1)])
    title = "A rank that has lent cores, from when it starts to use them"
    yield Comparison(
        title, "s", lambda rounds: interleave({BACK: take_back}, rounds), 3, [Target(BACK, "<=", 1)]
    )
    title = "A launch through the links beside an idle job on all cores"
    yield Comparison(title, "s", beside_idle_holder, 5, [Target(BESIDE, "<", 0.5)])
