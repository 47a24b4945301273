"""A test suite's load: one-rank MPI programs, as many at a time as there are cores."""

import math
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import hello
import peers
from harness import CPUS, PINRUN, Command, Comparison, Samples, Target, interleave, require, run
from peers import OWN

HELLOS = 200
IN_A_ROW = 10  # on each core; then it is the other launcher's turn
BATCH = IN_A_ROW * len(CPUS)
REPEAT = f'for _ in {"x " * IN_A_ROW}; do "$@" || exit; done'

XARGS = f"xargs -P, {OWN}"
SWEEP_OF = {"openmpi4": 4, "openmpi5": 1, "mpich5": 3, "intel": 3}  # tasks a core, if they are slow
# By default, every mpirun would bind its rank to the first core.
UNBOUND = dict.fromkeys(("openmpi4", "openmpi5"), ("--bind-to", "none"))


def time_batch(launcher: Command, peer: peers.Peer) -> float:
    """In seconds, at this rate, for all the hellos."""
    lane: Command = ["sh", "-c", REPEAT, "sh", *launcher, "-n", "1", *hello.program(peer)]
    batch = peers.run_apart([lane] * len(CPUS))
    count = "".join(batch.outputs).splitlines().count("rank 0 of 1")
    require(count == BATCH, f"under {launcher[0]}, {count} of {BATCH} programs said hello")
    return batch.ms / 1000 * HELLOS / BATCH


def measure(peer: peers.Peer, rounds: int) -> Samples:
    """The peer sits out once it has taken longer than pinrun does for all the rounds: it cannot
    win then, and some would go on for minutes.
    """
    ours: list[float] = []
    theirs: list[float] = []
    for _ in range(rounds):
        ours.append(time_batch([PINRUN], peer))
        if sum(theirs) <= rounds * max(ours):
            theirs.append(time_batch(peer.launcher, peer))
    return {"pinrun": ours, OWN: theirs}


def time_sweep(command: Command, ntasks: int) -> float:
    sweep = run(command)
    count = sweep.outputs[0].splitlines().count("rank 0 of 1")
    require(count == ntasks, f"under {command[0]}, {count} of {ntasks} tasks said hello")
    return sweep.ms / ntasks


def measure_sweep(peer: peers.Peer, rounds: int) -> Samples:
    ntasks = SWEEP_OF.get(peer.library, IN_A_ROW) * len(CPUS)
    task: Command = ["-n", "1", *hello.program(peer)]
    with tempfile.TemporaryDirectory() as folder:
        # A TMPDIR each, as for peers.run_apart().
        values = Path(folder, "values")
        values.write_text("".join(f"{tempfile.mkdtemp(dir=folder)}\n" for _ in range(ntasks)))
        xargs: Command = ["xargs", "-a", values, f"-P{len(CPUS)}", "-I{}", "env", "TMPDIR={}"]
        commands: dict[str, Command] = {
            "pinrun": [PINRUN, "--sweep", f"@{values}", *task],
            XARGS: [*xargs, *peer.launcher, *UNBOUND.get(peer.library, ()), *task],
        }
        contenders = {name: partial(time_sweep, each, ntasks) for name, each in commands.items()}
        return interleave(contenders, rounds)


def comparisons() -> Iterator[Comparison]:
    for peer in peers.installed():
        yield Comparison(
            f"{HELLOS} MPI hellos, {len(CPUS)} at a time, in runs of {BATCH}, with {peer.name}",
            "s",
            partial(measure, peer),
            rounds=math.ceil(HELLOS / BATCH),
            targets=[Target("pinrun", "<=", 1, [OWN])],
        )
        yield Comparison(
            f"A sweep of MPI hellos, {len(CPUS)} at a time, with {peer.name}",
            "ms a task",
            partial(measure_sweep, peer),
            rounds=3,
            targets=[Target("pinrun", "<=", 0.55, [XARGS])],
        )
