"""How long a launch takes when the program does nothing."""

import os
import sys
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import peers
from harness import (
    CPUS,
    PINRUN,
    Command,
    Comparison,
    Ratio,
    Run,
    Samples,
    Target,
    background,
    despite_hangs,
    interleave,
    own_daemon,
    require,
    run,
    wait_until,
)

Launch = Callable[[Command], Sequence[Command]]
"""Gives the commands that, run at once, start all copies of a program."""

TITLE = "Two ranks of true"
COLD, SHELL, FEW = "pinrun, daemon not yet started", "a shell that forks two", "pinrun, 26 ranks"
HERE = os.uname().nodename
FORK_TWO = 'exec "$@" & (exec "$@") && wait $!'  # with exec, true is not the built-in one
OUTCLASSED = 3  # times pinrun's time for 256 ranks; one round of such a launcher is enough

SMALL, LARGE = "1,000 variables", "10,000 variables"
VARIABLES = {SMALL: 1000, LARGE: 10000}

IDLE_THREADS = 5000
IDLER = f"""
import signal, threading
threading.stack_size(1 << 16)
for _ in range({IDLE_THREADS}):
    threading.Thread(target=signal.pause).start()
"""


def through(*launcher: object) -> Launch:
    return lambda program: [[*map(str, launcher), *program]]


def timers(launches: Mapping[str, Launch], hosts: Sequence[str]) -> dict[str, Callable[[], float]]:
    """Contenders that time `true`, of which `hosts` should each run a copy.

    It leaves no trace but its status, so each launch first proves itself with a program that does.
    That also warms the caches and starts Pin's daemons.
    """

    def start(name: str, *program: str) -> Run:
        attempt = partial(run, *launches[name](program), patience=20)
        # Open MPI 4's mpirun can hang when hundreds of ranks end at once.
        return despite_hangs(attempt) if name == peers.OPEN_MPI.name else attempt()

    def timed(name: str) -> float:
        return start(name, "true").ms

    for name in launches:
        seen = "".join(start(name, "uname", "-n").outputs).split()
        require(sorted(seen) == sorted(hosts), f"{name} ran on {seen}, not on {hosts}")
    return {name: partial(timed, name) for name in launches}


def every_launcher(
    nranks: int, crowded: bool = False, but: Container[str] = ()
) -> dict[str, Callable[[], float]]:
    launches = {"pinrun": through(PINRUN, *["--oversubscribe"] * crowded, "-n", nranks)}
    for peer in peers.installed():
        launches[peer.name] = through(*peer.launcher, *[*peer.crowding] * crowded, "-n", nranks)
    return timers({name: it for name, it in launches.items() if name not in but}, nranks * [HERE])


def time_cold() -> float:
    with own_daemon() as env:
        ms = run([PINRUN, "-n", "2", "true"], env=env).ms
        require(Path(env["PIND_DIR"], "socket").exists(), "pinrun started no daemon")
    return ms


def two_ranks(rounds: int) -> Samples:
    shell = timers({SHELL: through("sh", "-c", FORK_TWO, "sh")}, 2 * [HERE])
    return interleave({**every_launcher(2), COLD: time_cold, **shell}, rounds)


def among_idle_threads(rounds: int) -> Samples:
    with background([sys.executable, "-c", IDLER]) as idler:
        threads = Path(f"/proc/{idler.pid}/task")
        wait_until(lambda: len([*threads.iterdir()]) > IDLE_THREADS, "the threads did not start")
        return interleave(every_launcher(2), rounds)


def many_ranks(rounds: int) -> Samples:
    few = timers({FEW: through(PINRUN, "--oversubscribe", "-n", 26)}, 26 * [HERE])
    contenders = {**few, **every_launcher(256, crowded=True)}
    first = interleave(contenders, 1)
    limit = OUTCLASSED * first["pinrun"][0]
    close = {name: timer for name, timer in contenders.items() if first[name][0] < limit}
    rest = interleave(close, rounds - 1)
    return {name: first[name] + rest.get(name, []) for name in first}


def many_ranks_beside_load(left_out: Container[str], rounds: int) -> Samples:
    contenders = every_launcher(256, crowded=True, but=left_out)
    with ExitStack() as stack:
        for _ in CPUS:
            stack.enter_context(background(["sh", "-c", "while :; do :; done"]))
        return interleave(contenders, rounds)


def with_variables(count: int) -> float:
    env = {f"VARIABLE_{number}": 60 * "x" for number in range(count)}
    return run([PINRUN, "-n", "2", "true"], env=env).ms


def large_environments(rounds: int) -> Samples:
    return interleave({name: partial(with_variables, n) for name, n in VARIABLES.items()}, rounds)


def comparisons() -> Iterator[Comparison]:
    others = [peer.name for peer in peers.installed()]
    warm, cold = Target("pinrun", "<=", 0.5, others), Target(COLD, "<=", 1.2, others)
    yield Comparison(TITLE, "ms", two_ranks, 31, [warm, cold, Ratio("pinrun", [SHELL])])

    title = f"{TITLE}, with {IDLE_THREADS:,} idle threads on the node"
    yield Comparison(title, "ms", among_idle_threads, 15, [Target("pinrun", "<=", 1, others)])

    title = f"{TITLE}, with a large environment"
    yield Comparison(title, "ms", large_environments, 9, [Target(LARGE, "<=", 10, [SMALL])])

    targets = [Target("pinrun", "<=", 0.5, others), Target("pinrun", "<=", 11, [FEW])]
    quiet = Comparison("256 ranks of true", "ms", many_ranks, 9, targets)
    yield quiet

    best = {name: min(quiet.samples.get(name, [0])) for name in others}
    slow = [name for name in others if best[name] > OUTCLASSED * min(best.values())]
    target = Target("pinrun", "<=", 0.8, [name for name in others if name not in slow])
    title = "256 ranks of true, beside a busy process for each CPU"
    yield Comparison(title, "ms", partial(many_ranks_beside_load, slow), 9, [target])
