"""Reading a long history, and what keeping one adds to a launch."""

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import (
    PINCTL,
    PINRUN,
    Comparison,
    Samples,
    Target,
    Variables,
    interleave,
    require,
    run,
)

JOBS, JOBS_A_LOG = 100_000, 12_500
SUBMITTED, KEY = 4, 20  # fields of a record
QUERIES = ["history", "history --json", "history --last 20", "usage"]
KEPT, OFF = "pinrun", "pinrun with PIN_HISTORY=off"


def fill(folder: Path) -> None:
    """With copies of a real job's record, each with a key of its own and a minute later."""
    words = "--input cases/wing/angle-12.toml --steps 50000 --output results/wing/angle-12.h5"
    run([PINRUN, "--name", "wing", "true", *words.split()], env={"PIN_HISTORY": str(folder)})
    log = next(folder.glob("ended-*.log"))
    fields = log.read_text().split("\t")
    first = int(fields[SUBMITTED]) - 60_000 * JOBS
    log.unlink()
    for start in range(0, JOBS, JOBS_A_LOG):
        with (folder / f"ended-bench.{start}.log").open("w") as file:
            for number in range(start, start + JOBS_A_LOG):
                fields[SUBMITTED], fields[KEY] = str(first + 60_000 * number), f"{number:016x}"
                file.write("\t".join(fields))


def ask(query: str, env: Variables) -> float:
    return run([PINCTL, *query.split()], env=env).ms


def measure_queries(rounds: int) -> Samples:
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder))
        env = {"PIN_HISTORY": folder}
        jobs = json.loads(run([PINCTL, "history", "--json"], env=env).outputs[0])["jobs"]
        require(len(jobs) == JOBS, f"the history has {len(jobs)} jobs")
        return interleave({query: partial(ask, query, env) for query in QUERIES}, rounds)


def launch(history: str) -> float:
    return run([PINRUN, "-n", "1", "true"], env={"PIN_HISTORY": history}).ms


def measure_launches(rounds: int) -> Samples:
    with tempfile.TemporaryDirectory() as folder:
        return interleave({KEPT: partial(launch, folder), OFF: partial(launch, "off")}, rounds)


def comparisons() -> Iterator[Comparison]:
    targets = [Target(query, "<", 200) for query in QUERIES]
    yield Comparison(f"pinctl over a history of {JOBS:,} jobs", "ms", measure_queries, 9, targets)
    unnoticed = Target(KEPT, "<=", 1, [OFF], within_noise=True)
    yield Comparison("Launching one rank of true", "ms", measure_launches, 300, [unnoticed])
