"""What looking at a node costs it: pinctl top, free, status and metrics."""

import os
import subprocess
import sys
import termios
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from harness import (
    PINCTL,
    PINRUN,
    Command,
    Comparison,
    Samples,
    Target,
    Variables,
    background,
    cpu_ms_of,
    interleave,
    node_status,
    own_daemon,
    require,
    run,
    wait_until,
)

OTHERS, SECONDS = 1000, 6
MACHINES = {"this machine": None, "384 pretend cores": "package:2 numa:4 l3:6 core:8 pu:1"}

JOBS = 1000
LARGE = "package:4 numa:4 l3:8 core:8 pu:1"  # 1,024 cores
BOUNDS = {"free": 2, "status": 6, "metrics": 6}
NONE, MANY = "no job", f"{JOBS:,} jobs"
THEIR_NODE, BESIDE = "on their 1,024 pretend cores", "this machine, with their processes"

# Half are processes. The rest are threads of one that keeps waking, so pind must look at them all.
CROWD = f"""
import os, signal, threading, time
for _ in range({OTHERS // 2}):
    if os.fork() == 0:
        signal.pause()
for _ in range({OTHERS // 2}):
    threading.Thread(target=signal.pause).start()
while True:
    time.sleep(0.5)
"""


@contextmanager
def top(env: Variables, drawn: bytearray) -> Iterator[subprocess.Popen[bytes]]:
    terminal, tty = os.openpty()
    termios.tcsetwinsize(tty, (60, 250))

    def read() -> None:
        with suppress(OSError), os.fdopen(terminal, "rb", buffering=0) as file:
            while chunk := file.read(65536):
                drawn.extend(chunk)

    threading.Thread(target=read, daemon=True).start()
    variables = {**os.environ, **env, "TERM": "xterm"}
    with subprocess.Popen([PINCTL, "top"], env=variables, stdin=tty, stdout=tty) as process:
        os.close(tty)
        try:
            yield process
        finally:
            process.terminate()


def percent_of_a_core(env: Variables) -> float:
    daemon, drawn = node_status(env)["daemon"]["pid"], bytearray()
    with top(env, drawn) as process:
        time.sleep(1)
        before = cpu_ms_of(process.pid) + cpu_ms_of(daemon)
        time.sleep(SECONDS)
        require(process.poll() is None and b"q quits" in drawn, "top drew nothing")
        return (cpu_ms_of(process.pid) + cpu_ms_of(daemon) - before) / (10 * SECONDS)


def measure(rounds: int) -> Samples:
    with ExitStack() as stack:
        stack.enter_context(background([sys.executable, "-S", "-c", CROWD]))
        envs = {name: stack.enter_context(own_daemon(each)) for name, each in MACHINES.items()}
        time.sleep(3)
        return interleave({name: partial(percent_of_a_core, envs[name]) for name in envs}, rounds)


def have_started(count: int, env: Variables) -> bool:
    return len([job for job in node_status(env)["jobs"] if job["ranks"][0]["pid"]]) == count


@contextmanager
def full_node() -> Iterator[Variables]:
    """With real jobs, and so with three processes for each."""
    command: Command = [PINRUN, "sleep", "1000"]
    with own_daemon(LARGE) as env, ExitStack() as stack:
        jobs: list[subprocess.Popen[bytes]] = []
        while len(jobs) < JOBS:
            jobs += [stack.enter_context(background(command, env)) for _ in range(JOBS // 20)]
            wait_until(partial(have_started, len(jobs), env), "the jobs did not all start")
        for job in jobs:
            stack.callback(job.terminate)  # all at once, before any is waited for
        time.sleep(3)  # new agents look at their ranks more often
        yield env


def measure_full(rounds: int) -> Samples:
    """On a pretend machine top measures no load, so that part is timed on the real one."""
    with full_node() as full, own_daemon() as real:
        envs = {THEIR_NODE: full, BESIDE: real}
        return interleave({name: partial(percent_of_a_core, envs[name]) for name in envs}, rounds)


def time_command(command: str, env: Variables) -> float:
    return run([PINCTL, command], env=env).ms


def measure_commands(rounds: int) -> Samples:
    with own_daemon(LARGE) as empty, full_node() as full:
        require(not node_status(empty)["jobs"], "the empty node has a job")
        metrics = run([PINCTL, "metrics"], env=full).outputs[0]
        require(f"pin_jobs {JOBS}\n" in metrics, "the metrics do not count the jobs")
        timers = {
            f"{command}, {name}": partial(time_command, command, env)
            for command in BOUNDS
            for name, env in {NONE: empty, MANY: full}.items()
        }
        return interleave(timers, rounds)


def comparisons() -> Iterator[Comparison]:
    title = f"CPU time of pinctl top and its pind, with {OTHERS:,} other threads on the node"
    yield Comparison(title, "%", measure, 1, [Target(name, "<", 1) for name in MACHINES])

    title = f"CPU time of pinctl top and its pind, with {MANY}"
    yield Comparison(
        title, "%", measure_full, 1, [Target(name, "<=", 2) for name in (THEIR_NODE, BESIDE)]
    )

    targets = [
        Target(f"{it}, {MANY}", "<=", most, [f"{it}, {NONE}"]) for it, most in BOUNDS.items()
    ]
    yield Comparison("pinctl on 1,024 pretend cores", "ms", measure_commands, 31, targets)
