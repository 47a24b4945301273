"""What a launch of many ranks costs, and what one on thousands of hosts would.

The head is the one process whose work grows with every host, so it runs for real, and stand_in.c
answers for the hosts. Logins are measured on one host, and the rest is arithmetic.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median

import cluster
import hello
import peers
from harness import (
    BUILD,
    PINRUN,
    Command,
    Comparison,
    Samples,
    Target,
    UnavailableError,
    background,
    cpu_ms_of,
    interleave,
    interleave_figures,
    node_status,
    require,
    run,
    run_measured,
    wait_until,
)

SMALL, LARGE = SIZES = 1_000, 10_000
RANKS_PER_HOST = 32
ADDRESS_BYTES = 1000  # that a host gives to all others
FANOUT = 32
BYTES_PER_MS = 1e9 / 8 / 1000  # a gigabit a second

TIME, MEMORY, FRAMES, TRAFFIC = "time, ms", "memory, MB", "frames", "bytes on its links, MB"
ORDERS: dict[str, Command] = {"in blocks": [], "by turns": ["--map-by", "node"]}

CROWD = 128


def launcher_cpu_ms(pid: int) -> float:
    """Of a process, and of the pinruns below it."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    agents = (each for each in children if Path(f"/proc/{each}/comm").read_text() == "pinrun\n")
    return cpu_ms_of(pid) + sum(launcher_cpu_ms(int(agent)) for agent in agents)


def serve_crowd(launcher: Command, daemon: int) -> float:
    """Read while it runs, since afterwards the kernel gives only the sum with its ranks' time."""
    ranks: Command = [*peers.OPEN_MPI.crowding, "-n", str(CROWD), *hello.program(peers.OPEN_MPI)]
    readings, before = [0.0], cpu_ms_of(daemon)
    with background([*launcher, *ranks]) as job:

        def has_ended() -> bool:
            with suppress(OSError):  # a process has just gone
                readings.append(launcher_cpu_ms(job.pid))
            return job.poll() is not None

        wait_until(has_ended, f"the hello hangs under {launcher[0]}", pause=0.05)
    require(job.returncode == 0, f"the hello failed under {launcher[0]}")
    return max(readings) + cpu_ms_of(daemon) - before


def measure_crowd(rounds: int) -> Samples:
    run([PINRUN, "true"])
    daemon = node_status()["daemon"]["pid"]
    launchers = {"pinrun": [PINRUN], peers.OWN: peers.OPEN_MPI.launcher}
    return interleave({k: partial(serve_crowd, v, daemon) for k, v in launchers.items()}, rounds)


def named(figure: str, nhosts: int) -> str:
    return f"{nhosts:,} hosts: {figure}"


def launch(options: Command, nhosts: int) -> dict[str, float]:
    stand_in = f"{BUILD}/tests/bench/stand_in {ADDRESS_BYTES}"
    job, peak = run_measured(
        [PINRUN, *options, "-hosts", f"stand-in[1-{nhosts}]:{RANKS_PER_HOST}", "true"],
        env={"PIN_RSH": stand_in, "PIN_FANOUT": str(FANOUT)},
    )
    branches = [[*map(int, line.split())] for line in job.outputs[0].splitlines()]
    require(len(branches) == FANOUT, f"{len(branches)} branches came through the exchange")
    frames, traffic = map(sum, zip(*branches, strict=True))
    figures = {TIME: job.ms, MEMORY: peak, FRAMES: frames, TRAFFIC: traffic / 1e6}
    return {named(figure, nhosts): value for figure, value in figures.items()}


def medians(*comparisons: Comparison) -> dict[str, float]:
    if not all(each.samples for each in comparisons):
        raise UnavailableError("a figure that it builds on is missing")
    return {name: median(row) for each in comparisons for name, row in each.samples.items()}


def unit_costs(head: Comparison, _rounds: int) -> Samples:
    figures = medians(head)
    ms, memory, frames, traffic = (
        figures[named(figure, LARGE)] - figures[named(figure, SMALL)]
        for figure in (TIME, MEMORY, FRAMES, TRAFFIC)
    )
    return {
        "a host: time, us": [1e3 * ms / (LARGE - SMALL)],
        "a host: memory, kB": [1e3 * memory / (LARGE - SMALL)],
        "a host: frames": [frames / (LARGE - SMALL)],
        "a host: bytes on the links, kB": [1e3 * traffic / (LARGE - SMALL)],
        "a frame: time, us": [1e3 * ms / frames],
        "a frame: bytes": [1e6 * traffic / frames],
    }


def levels_of_tree(nhosts: int) -> int:
    return 1 + levels_of_tree(math.ceil(nhosts / FANOUT) - 1) if nhosts else 0


def project(parts: Sequence[Comparison], _rounds: int) -> Samples:
    """Errs on the slow side: nothing overlaps, and each level sends as much as the head does."""
    figures = medians(*parts)
    logins = figures[cluster.LOGIN] + (FANOUT - 1) * figures[cluster.LOGIN_CPU]
    samples: Samples = {}
    for nhosts in SIZES:
        levels = levels_of_tree(nhosts)
        terms = {
            f"{levels} levels of logins": levels * logins,
            "the head's work": figures[named(TIME, nhosts)],
            "sending at 1 Gbit/s": levels * 1e6 * figures[named(TRAFFIC, nhosts)] / BYTES_PER_MS,
        }
        terms["in all"] = sum(terms.values())
        samples |= {named(term, nhosts): [ms / 1000] for term, ms in terms.items()}
    return samples


def comparisons() -> Iterator[Comparison]:
    yield Comparison(
        f"The launcher's CPU time for an Open MPI hello of {CROWD} ranks",
        "ms",
        measure_crowd,
        rounds=1,
        targets=[Target("pinrun", "<=", 1, [peers.OWN])],
    )

    linear = [
        Target(named(figure, LARGE), "<=", 12, [named(figure, SMALL)])
        for figure in (TIME, MEMORY, TRAFFIC)
    ]
    heads = [
        Comparison(
            f"The head of a job with {RANKS_PER_HOST} ranks a host, distributed {order}",
            "",
            partial(interleave_figures, [partial(launch, options, nhosts) for nhosts in SIZES]),
            rounds=3,
            targets=linear,
        )
        for order, options in ORDERS.items()
    ]
    yield from heads
    yield Comparison("The head's costs for one more", "", partial(unit_costs, heads[0]), 1, [])

    measure = partial(cluster.in_rig, cluster.login_costs, 1)
    login = Comparison("A launch on one other host, over ssh", "ms", measure, 9, [])
    yield login
    yield Comparison(
        "A launch over ssh, projected", "s", partial(project, [heads[0], login]), 1, []
    )
