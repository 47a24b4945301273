"""How fast the ranks' output gets through a launcher into a pipe, and in how much memory."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import peers
from harness import (
    PINRUN,
    Command,
    Comparison,
    Samples,
    Target,
    interleave,
    interleave_figures,
    megabytes,
    require,
    run,
)

RANKS = 8
LINE_BYTES = 50, 50_000
FULL, TENTH, HEAT = 1000, 100, 50  # megabytes
OUTCLASSED = 4  # times the best peer's heat; the slowest would take minutes over the full length

PIN: Command = [PINRUN, "--oversubscribe"]
# A rank's parent is the agent, whose parent is the head.
NOTE_PEAKS = """cat "$1"
head=$(awk '/^PPid/ { print $2 }' /proc/$PPID/status)
echo $(awk '/^VmHWM/ { print $2 }' /proc/$head/status /proc/$PPID/status) >>"$0"
"""


@contextmanager
def rank_text(line_bytes: int, total: int) -> Iterator[Path]:
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        file.write((b"x" * (line_bytes - 1) + b"\n") * (total * 10**6 // RANKS // line_bytes))
        file.flush()
        yield Path(file.name)


def time_output(launcher: Command, rank: Command, text: Path, line_bytes: int) -> float:
    job: Command = [*launcher, "-n", str(RANKS), *rank, text]
    counted = run(["bash", "-o", "pipefail", "-c", '"$@" | wc -lc', "bash", *job])
    size = RANKS * text.stat().st_size
    require(
        counted.outputs[0].split() == [str(size // line_bytes), str(size)],
        f"of {size} bytes, {launcher[0]} passed on these lines and bytes: {counted.outputs[0]}",
    )
    return counted.ms


def race(launchers: Mapping[str, Command], line_bytes: int, total: int, rounds: int) -> Samples:
    with rank_text(line_bytes, total) as text:
        timed = partial(time_output, rank=["cat"], text=text, line_bytes=line_bytes)
        return interleave({name: partial(timed, each) for name, each in launchers.items()}, rounds)


def peaks(line_bytes: int, total: int) -> dict[str, float]:
    with rank_text(line_bytes, total) as text, tempfile.NamedTemporaryFile("r") as notes:
        time_output(PIN, ["sh", "-c", NOTE_PEAKS, notes.name], text, line_bytes)
        figures = [*map(megabytes, notes.read().split())]
    require(len(figures) == 2 * RANKS, "not every rank noted the peaks")
    return {f"head, {total} MB": max(figures[::2]), f"agent, {total} MB": max(figures[1::2])}


def of_lines(line_bytes: int, what: str) -> Iterator[Comparison]:
    others = {peer.name: [*peer.launcher, *peer.crowding] for peer in peers.installed()}
    heat = Comparison(
        f"{HEAT} MB of {what}, to find the fastest peers",
        "ms",
        partial(race, others, line_bytes, HEAT),
        rounds=1,
        targets=[],
    )
    yield heat
    times = {name: min(figures) for name, figures in heat.samples.items()}
    for name, ms in times.items():
        if ms > OUTCLASSED * min(times.values()):
            del others[name]
    measure = partial(race, {"pinrun": PIN, **others}, line_bytes, FULL)
    yield Comparison(f"1 GB of {what}", "ms", measure, 3, [Target("pinrun", "<=", 0.8, [*others])])

    sizes = [partial(peaks, line_bytes, total) for total in (TENTH, FULL)]
    yield Comparison(
        f"Peak resident memory with {what}",
        "MB",
        partial(interleave_figures, sizes),
        rounds=1,
        targets=[
            Target(f"{process}, {FULL} MB", "<=", 2, [f"{process}, {TENTH} MB"])
            for process in ("head", "agent")
        ],
    )


def comparisons() -> Iterator[Comparison]:
    for line_bytes in LINE_BYTES:
        yield from of_lines(
            line_bytes, f"output from {RANKS} ranks in lines of {line_bytes:,} bytes"
        )
