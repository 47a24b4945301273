"""From the launcher's start to the end of an MPI program that only says who it is.

Pin sets variables that shorten MPI_Init. Each launcher is timed with and without them, to show how
much of the gain is theirs. For a host with more hardware, this file runs inside look_alike.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import geometric_mean, median

import peers
from harness import (
    PINRUN,
    ROOT,
    Command,
    Comparison,
    FailedError,
    Ratio,
    Samples,
    Target,
    UnavailableError,
    Variables,
    interleave,
    require,
    run,
)
from peers import OWN

TITLE = "MPI hello, two ranks, built against {}"
UNTUNED, OWN_TUNED = "pinrun --no-tuning", "own launcher, given Pin's variables"
WORST = "pinrun, with the worst library"
LOOK_ALIKE: Command = [ROOT / "tests/e2e/look_alike", "infiniband,gpu,display"]

# Many rounds where they are cheap, which is also where the launchers are close.
ROUNDS, ROUNDS_OF = 5, {"mpich4": 21, "mvapich": 9, "openmpi5": 3}


def program(peer: peers.Peer) -> Command:
    return [peer.program("probe"), "hello"]


def time_hello(
    launcher: Command,
    peer: peers.Peer,
    nranks: int,
    env: Variables | None = None,
    patience: float = 60,
) -> float:
    hello = run([*launcher, "-n", str(nranks), *program(peer)], env=env, patience=patience)
    expected = {f"rank {rank} of {nranks}" for rank in range(nranks)}
    require(
        expected <= set(hello.outputs[0].splitlines()),
        f"under {launcher[0]} the ranks said: {hello.outputs[0]}",
    )
    return hello.ms


def measure(peer: peers.Peer, rounds: int) -> Samples:
    plan = json.loads(run([PINRUN, "--dry-run", "--json", "-n", "2", *program(peer)]).outputs[0])
    contenders = {
        "pinrun": partial(time_hello, [PINRUN], peer, 2),
        UNTUNED: partial(time_hello, [PINRUN, "--no-tuning"], peer, 2),
        OWN: partial(time_hello, peer.launcher, peer, 2),
        OWN_TUNED: partial(time_hello, peer.launcher, peer, 2, plan["tuning"]),
    }
    contenders[OWN_TUNED]()  # reads the library and its launcher from the disk
    return interleave(contenders, rounds)


def measure_pair(peer: peers.Peer, rounds: int) -> Samples:
    contenders = {
        "pinrun": partial(time_hello, [PINRUN], peer, 2),
        OWN: partial(time_hello, peer.launcher, peer, 2),
    }
    return interleave(contenders, rounds)


def measure_in_look_alike(peer: peers.Peer, rounds: int) -> Samples:
    if subprocess.run([*LOOK_ALIKE, "true"], capture_output=True, check=False).returncode:
        raise UnavailableError("this user may not make a mount namespace")
    run([PINRUN, "true"])  # starts the daemon outside
    inside = [sys.executable, "-B", __file__, peer.library, str(rounds)]
    samples: Samples = json.loads(run([*LOOK_ALIKE, *inside]).outputs[0])
    return samples


def ratios(libraries: Sequence[Comparison], subject: str, baseline: str = OWN) -> list[float]:
    if not all(each.samples for each in libraries):
        raise UnavailableError("a library's own figures are missing")
    return [median(each.samples[subject]) / median(each.samples[baseline]) for each in libraries]


def mean_ratios(libraries: Sequence[Comparison], _rounds: int) -> Samples:
    return {
        "pinrun": [geometric_mean(ratios(libraries, "pinrun"))],
        WORST: [max(ratios(libraries, "pinrun"))],
        UNTUNED: [geometric_mean(ratios(libraries, UNTUNED))],
        OWN_TUNED: [geometric_mean(ratios(libraries, OWN_TUNED))],
        "pinrun, where both have the variables": [
            geometric_mean(ratios(libraries, "pinrun", OWN_TUNED))
        ],
    }


def for_each_library(
    title: str, how: Callable[[peers.Peer, int], Samples], shown: Sequence[Ratio] = ()
) -> list[Comparison]:
    return [
        Comparison(
            title.format(peer.name),
            "ms",
            partial(how, peer),
            ROUNDS_OF.get(peer.library, ROUNDS),
            [Target("pinrun", "<=", 1, [OWN], within_noise=True), *shown],
        )
        for peer in peers.installed()
    ]


def comparisons() -> Iterator[Comparison]:
    plain = for_each_library(TITLE, measure, [Ratio(UNTUNED, [OWN]), Ratio("pinrun", [OWN_TUNED])])
    yield from plain
    mean = f"MPI hello over the own launcher's: geometric mean of {len(plain)} libraries"
    targets = [Target("pinrun", "<=", 0.18), Target(WORST, "<=", 0.55)]
    yield Comparison(mean, "", partial(mean_ratios, plain), 1, targets)

    where = ", as if with InfiniBand, a GPU and a display"
    equipped = for_each_library(TITLE + where, measure_in_look_alike)
    yield from equipped
    yield Comparison(
        mean + where,
        "",
        lambda _: {"pinrun": [geometric_mean(ratios(equipped, "pinrun"))]},
        1,
        [Target("pinrun", "<=", 0.3)],
    )


def main(library: str, rounds: str) -> None:
    peer = next(each for each in peers.installed() if each.library == library)
    try:
        json.dump(measure_pair(peer, int(rounds)), sys.stdout)
    except FailedError as reason:
        sys.exit(str(reason))


if __name__ == "__main__":
    main(*sys.argv[1:])
