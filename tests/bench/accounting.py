"""The CPU time that `pinrun --report` adds to a job, and that of watching many ranks.

A job's own time varies by far more than either. So the ranks say what they used, and the rest, with
the daemon's share, is the launcher's.
"""

import json
import operator
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from harness import (
    PINRUN,
    Command,
    Comparison,
    Samples,
    Target,
    Variables,
    background,
    children_cpu_ms,
    cpu_ms_of,
    interleave,
    node_status,
    own_daemon,
    require,
    run,
    wait_until,
)

RANKS, SECONDS = 2, 1
SPIN = f"""
import os, time
while time.process_time() < {SECONDS}:
    sum(range(10000))
print(time.process_time(), flush=True)
os._exit(0)
"""
PLAIN, REPORTING, ADDED = "pinrun", "pinrun --report", "added by --report"

WATCHED, WARM_UP, WATCH_SECONDS = 128, 5, 10
WAYS: dict[str, Command] = {
    "by default": [],
    "with --report": ["--report"],
    "with --mem-limit": ["--mem-limit", "1G"],
}


def overhead(daemon: int, options: Command) -> float:
    before = children_cpu_ms() + cpu_ms_of(daemon)
    job = run([PINRUN, *options, "-n", str(RANKS), sys.executable, "-S", "-c", SPIN])
    total = children_cpu_ms() + cpu_ms_of(daemon) - before
    used = 1000 * sum(map(float, job.outputs[0].split()))
    require(1000 * RANKS * SECONDS <= used <= total, f"the ranks used {used} ms of {total}")
    return 100 * (total - used) / used


def overhead_of_reporting(daemon: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")
        percent = overhead(daemon, [f"--report={path}"])
        require(len(json.loads(path.read_text())["ranks"]) == RANKS, "the report lacks a rank")
    return percent


def measure(rounds: int) -> Samples:
    daemon = node_status()["daemon"]["pid"]
    samples = interleave(
        {PLAIN: partial(overhead, daemon, []), REPORTING: partial(overhead_of_reporting, daemon)},
        rounds,
    )
    return {**samples, ADDED: [*map(operator.sub, samples[REPORTING], samples[PLAIN])]}


def parent_of(pid: int) -> int:
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def watchers(env: Variables) -> list[int]:
    """The agent, the head and the daemon, once all ranks run."""
    wait_until(
        lambda: any(job["ranks"][-1]["pid"] for job in node_status(env)["jobs"]),
        "the ranks did not start",
    )
    status = node_status(env)
    agent = parent_of(status["jobs"][0]["ranks"][-1]["pid"])
    return [agent, parent_of(agent), status["daemon"]["pid"]]


def percent_of_a_core(options: Command) -> float:
    with ExitStack() as stack:
        env = stack.enter_context(own_daemon())
        command: Command = [
            PINRUN,
            "--oversubscribe",
            "--when-full",
            "share",
            *options,
            "-n",
            str(WATCHED),
        ]
        job = stack.enter_context(background([*command, "sleep", "1000"], env))
        pids = watchers(env)
        time.sleep(WARM_UP)
        before = sum(map(cpu_ms_of, pids))
        time.sleep(WATCH_SECONDS)
        require(job.poll() is None, "the job ended")
        return (sum(map(cpu_ms_of, pids)) - before) / (10 * WATCH_SECONDS)


def measure_watching(rounds: int) -> Samples:
    """The three jobs run at the same time, each with a daemon of its own."""
    with ThreadPoolExecutor(len(WAYS)) as pool:
        figures = [[*pool.map(percent_of_a_core, WAYS.values())] for _ in range(rounds)]
    return {way: [each[i] for each in figures] for i, way in enumerate(WAYS)}


def comparisons() -> Iterator[Comparison]:
    title = f"The launcher's CPU time, over that of {RANKS} ranks that compute for {SECONDS} s"
    yield Comparison(title, "%", measure, 3, [Target(ADDED, "<", 1)])

    title = f"CPU time of pinrun and its pind, watching {WATCHED} ranks"
    yield Comparison(title, "%", measure_watching, 1, [Target(way, "<=", 0.5) for way in WAYS])
