"""What a sweep costs: time for each task, and memory for each value."""

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import (
    PINRUN,
    Command,
    Comparison,
    Ratio,
    Samples,
    Target,
    interleave,
    megabytes,
    node_status,
    require,
    run,
    run_measured,
)

TASKS, JOBS = 2000, 400
AS_JOB, AS_PROCESS = "with -n 1", "without"
FEW, MANY = 1000, 1_000_000
BETWEEN = 10_000
# Prints the private kibibytes of the three processes above it: the worker, the agent and the head.
GAUGE = """#!/bin/sh
process=$PPID
for _ in worker agent head; do
    cat "/proc/$process/status"
    process=$(awk '/^PPid/ { print $2 }' "/proc/$process/status")
done | awk '/^RssAnon/ { sum += $2 } END { print sum }'
"""
SOURCES = "a range", "a file", "a pipe", "a pipe, resumed"


def time_tasks(workers: int, rounds: int) -> Samples:
    with tempfile.NamedTemporaryFile("w") as values:
        values.writelines(f"{number}\n" for number in range(TASKS))
        values.flush()

        def commands(program: str) -> dict[str, Command]:
            return {
                "pinrun": [
                    PINRUN,
                    "--sweep",
                    f"@{values.name}",
                    f"--jobs={workers}",
                    program,
                    "{}",
                ],
                "xargs": ["xargs", "-a", values.name, "-n1", f"-P{workers}", program],
            }

        def timed(command: Command) -> float:
            return run(command).ms

        for name, command in commands("echo").items():
            seen = sorted(map(int, run(command).outputs[0].split()))
            require(seen == list(range(TASKS)), f"{name} did not run each task once")
        return interleave({name: partial(timed, c) for name, c in commands("true").items()}, rounds)


def time_jobs(workers: int, rounds: int) -> Samples:
    sweep: Command = [PINRUN, "--sweep", f"1..{JOBS}", f"--jobs={workers}"]

    def ms_a_task(*options: str) -> float:
        return run([*sweep, *options, "true"]).ms * workers / JOBS

    return interleave({AS_JOB: partial(ms_a_task, "-n", "1"), AS_PROCESS: ms_a_task}, rounds)


def write_log(path: Path, command: list[str], done: int) -> None:
    heading = {"format": "pin-sweep-log", "version": 1, "commands": [command]}
    with path.open("w") as log:
        print(json.dumps(heading), file=log)
        log.writelines(f'{{"task":{n},"value":"{n}","status":0}}\n' for n in range(1, done + 1))


def peak_megabytes(source: str, count: int, folder: Path) -> float:
    """Over the sweep's first thousand tasks, or with a log its last; a million take too long."""
    resumed = source.endswith("resumed")
    last = count if resumed else FEW
    task = ["sh", "-c", f'[ "$0" != {last} ]', "{}"]
    values, log = folder / "values", folder / "log"
    values.write_text("".join(f"{n}\n" for n in range(1, count + 1)))
    write_log(log, task, count - FEW if resumed else 0)
    named = {"a range": f"1..{count}", "a file": f"@{values}"}.get(source, "@-")
    sweep: Command = [PINRUN, "--sweep", named, "--fail-fast", "--log", log, "--resume", *task]
    _, peak = run_measured(["sh", "-c", 'cat "$0" | "$@"; [ $? = 1 ]', values, *sweep])
    require(f'"task":{last},' in log.read_text(), f"the sweep did not reach task {last}")
    return peak


def measure_memory(rounds: int) -> Samples:
    with tempfile.TemporaryDirectory() as folder:

        def growth(source: str) -> float:
            few, many = (peak_megabytes(source, count, Path(folder)) for count in (FEW, MANY))
            return many - few

        return interleave({source: partial(growth, source) for source in SOURCES}, rounds)


def measure_creep(rounds: int) -> Samples:
    """What running the tasks adds, as seen by two of them with many others between."""
    with tempfile.TemporaryDirectory() as folder:
        gauge, programs = Path(folder, "gauge"), Path(folder, "programs")
        gauge.write_text(GAUGE)
        gauge.chmod(0o755)
        programs.write_text("".join("true\n" * count + f"{gauge}\n" for count in (FEW, BETWEEN)))

        def growth() -> float:
            sweep: Command = [PINRUN, "--sweep", f"@{programs}", "--jobs=1", "{}"]
            before, after = map(megabytes, run(sweep, patience=600).outputs[0].split())
            return (after - before) * MANY / BETWEEN

        return interleave({"pinrun": growth}, rounds)


def comparisons() -> Iterator[Comparison]:
    workers = max(1, sum(core["state"] == "free" for core in node_status()["cores"]))
    yield Comparison(
        f"{TASKS} tasks of true, {workers} at a time",
        "ms",
        partial(time_tasks, workers),
        rounds=9,
        targets=[Target("pinrun", "<=", 1, ["xargs"], paired=True)],
    )
    yield Comparison(
        "A task of true",
        "ms",
        partial(time_jobs, workers),
        rounds=3,
        targets=[Ratio(AS_JOB, [AS_PROCESS])],
    )
    yield Comparison(
        f"More memory for {MANY:,} values than for {FEW:,}",
        "MB",
        measure_memory,
        rounds=1,
        targets=[Target(source, "<=", 10) for source in SOURCES],
    )
    yield Comparison(
        f"Memory gained over {BETWEEN:,} tasks, scaled to {MANY:,}",
        "MB",
        measure_creep,
        rounds=1,
        targets=[Target("pinrun", "<=", 10)],
    )
