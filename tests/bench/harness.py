"""What a topic is made of: timed runs, interleaved rounds, and targets for their medians."""

import json
import os
import resource
import select
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeVar

T = TypeVar("T")
Command = Sequence[str | Path]
Samples = dict[str, list[float]]
"""Every round's figure, by contender."""
Variables = Mapping[str, str]
"""Added to the benchmark's own environment."""

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PIN_TEST_BUILD", ROOT / "build"))
PINRUN = BUILD / "bin/pinrun"
PINCTL = BUILD / "bin/pinctl"
CPUS = sorted(os.sched_getaffinity(0))


class FailedError(Exception):
    """A run did not do its work, so its time means nothing."""


class HungError(FailedError):
    """It was ended for taking too long."""


class UnavailableError(Exception):
    """This machine lacks something that the comparison needs."""


@dataclass(frozen=True)
class Target:
    """A bound on the subject's median over the least of the baselines' medians.

    With no baselines, the bound is on the subject's median itself.
    """

    subject: str
    relation: str  # "<", "<=" or ">="
    bound: float
    baselines: Sequence[str] = ()
    paired: bool = False
    """Take the median of each round's own ratio, which a machine's changes of speed move less."""
    within_noise: bool = False
    """Widen the bound to the baseline's upper fence: 1.5 interquartile ranges past its quartile."""


@dataclass(frozen=True)
class Ratio:
    """Worked out like a target, but only to be shown."""

    subject: str
    baselines: Sequence[str]
    paired: bool = False


@dataclass(frozen=True)
class Comparison:
    title: str
    unit: str
    measure: Callable[[int], Samples]
    """Takes the number of rounds."""
    rounds: int
    targets: Sequence[Target | Ratio]
    samples: Samples = field(default_factory=dict)
    """Filled in before the topic is asked for its next comparison, which may build on them."""


@dataclass(frozen=True)
class Run:
    ms: float
    outputs: list[str]
    """The standard output of each command."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise FailedError(complaint)


def interleave_figures(
    contenders: Sequence[Callable[[], Mapping[str, float]]], rounds: int
) -> Samples:
    """Runs every contender once a round, so that a change in the machine's load hits them alike.

    Each gives any number of figures, by name.
    """
    samples: Samples = {}
    for number in range(rounds):
        first = number % len(contenders)
        for contender in (*contenders[first:], *contenders[:first]):
            for name, figure in contender().items():
                samples.setdefault(name, []).append(figure)
    return samples


def interleave(contenders: Mapping[str, Callable[[], float]], rounds: int) -> Samples:
    """The same, for contenders that give one figure."""

    def named(name: str) -> dict[str, float]:
        return {name: contenders[name]()}

    return interleave_figures([partial(named, name) for name in contenders], rounds)


def run(*commands: Command, env: Variables | None = None, patience: float = 120) -> Run:
    """Starts the commands at once and times them until the last has ended. All must succeed."""
    with ExitStack() as stack:
        outs = [stack.enter_context(tempfile.TemporaryFile()) for _ in commands]
        errs = [stack.enter_context(tempfile.TemporaryFile()) for _ in commands]
        whole_env = _with(env)
        start = time.perf_counter()
        processes = [
            stack.enter_context(_started(command, whole_env, out, err))
            for command, out, err in zip(commands, outs, errs, strict=True)
        ]
        statuses = [_wait(process, start + patience) for process in processes]
        ms = 1000 * (time.perf_counter() - start)

        for command, status, err in zip(commands, statuses, errs, strict=True):
            line, complaints = shlex.join(map(str, command)), _text(err)[-1000:]
            if status is None:
                raise HungError(f"{line:.200} ran for over {patience:g} s\n{complaints}")
            require(status == 0, f"{line:.200} exited with {status}\n{complaints}")
        return Run(ms, [_text(out) for out in outs])


def despite_hangs(attempt: Callable[[], T]) -> T:
    """Up to three tries, for faults that are known not to be Pin's."""
    for _ in range(2):
        try:
            return attempt()
        except HungError as reason:
            print(f"bench: trying again, as {reason}".strip(), file=sys.stderr)
    return attempt()


def run_measured(command: Command, env: Variables | None = None) -> tuple[Run, float]:
    """Also gives the peak resident megabytes of the largest process."""
    # Measured from here, a child's peak would be at least this interpreter's size.
    with tempfile.NamedTemporaryFile("r") as kibibytes:
        result = run(["time", "--format=%M", "--output", kibibytes.name, *command], env=env)
        return result, megabytes(kibibytes.read())


def megabytes(kibibytes: str) -> float:
    return int(kibibytes) * 1024 / 1e6


def children_cpu_ms() -> float:
    """Of all the processes that have been waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (usage.ru_utime + usage.ru_stime)


def wait_until(
    condition: Callable[[], object], complaint: str, patience: float = 120, pause: float = 0.1
) -> None:
    deadline = time.monotonic() + patience
    while not condition():
        require(time.monotonic() < deadline, complaint)
        time.sleep(pause)


@contextmanager
def background(command: Command, env: Variables | None = None) -> Iterator[subprocess.Popen[bytes]]:
    """Runs the command, unheard, until the block ends."""
    with _started(command, _with(env), subprocess.DEVNULL, subprocess.DEVNULL) as process:
        if process.stdin:
            process.stdin.close()  # a thousand of these must fit in the usual limit on open files
        yield process


@contextmanager
def own_daemon(topology: str | None = None) -> Iterator[Variables]:
    """The variables of a daemon that starts when it is first asked, and ends with the block."""
    with tempfile.TemporaryDirectory(prefix="pin-bench.", dir="/tmp") as folder:
        env = {"PIND_DIR": folder, **({"PIND_TOPOLOGY": topology} if topology else {})}
        try:
            yield env
        finally:
            run([PINCTL, "shutdown"], env=env)


def node_status(env: Variables | None = None) -> dict[str, Any]:
    return dict(json.loads(run([PINCTL, "status", "--json"], env=env).outputs[0]))


def cpu_ms_of(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e6


def _with(env: Variables | None) -> Variables | None:
    return {**os.environ, **env} if env else None


@contextmanager
def _started(
    command: Command, env: Variables | None, out: IO[bytes] | int, err: IO[bytes] | int
) -> Iterator[subprocess.Popen[bytes]]:
    # Input stays open, as at a terminal: Hydra can fail to pass on its end to a rank that has left.
    with subprocess.Popen(
        command, env=env, stdin=subprocess.PIPE, stdout=out, stderr=err, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            for ending in signal.SIGTERM, signal.SIGKILL:
                if process.poll() is None:
                    os.killpg(process.pid, ending)
                    _wait(process, time.perf_counter() + 5)


def _wait(process: subprocess.Popen[bytes], deadline: float) -> int | None:
    """Like Popen.wait with a timeout, which however sleeps for longer than a launch takes."""
    pidfd = os.pidfd_open(process.pid)
    try:
        watch = select.poll()
        watch.register(pidfd, select.POLLIN)
        watch.poll(1000 * max(0, deadline - time.perf_counter()))
    finally:
        os.close(pidfd)
    return process.poll()


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")
