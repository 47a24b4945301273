"""What pind costs a node: when nothing happens, and with many jobs, waiters or threads."""

import re
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from pathlib import Path

import peers
from harness import (
    BUILD,
    CPUS,
    PINRUN,
    Command,
    Comparison,
    Ratio,
    Samples,
    Target,
    Variables,
    background,
    cpu_ms_of,
    interleave,
    interleave_figures,
    megabytes,
    node_status,
    own_daemon,
    require,
    run,
    wait_until,
)
from startup import HERE, through, timers

IDLE_SECONDS = 10
EMPTY, HOLDING = "on an empty node", "while a job runs"

WAITERS, CLAIMS = 1000, 20
NO_QUEUE, QUEUE = "nobody waiting", f"{WAITERS:,} waiting"
# One job holds three cores and the waiters ask for those, so the fourth can be claimed past them.
MACHINE = "core:4 pu:1"
ON_THREE: Command = [PINRUN, "--exclude-cpus", "3"]

CLAIMANT, SLEEPERS = BUILD / "tests/bench/claimant", BUILD / "tests/bench/sleepers"
LARGE_MACHINE, LARGE_CORES = "package:4 numa:4 l3:8 core:8 pu:2", 1024
HOLDERS = 1000
NONE_HELD, HELD = "none held", f"{HOLDERS:,} held"
MIXED_WAITERS, HOLD_MS = 500, 50
SERVED, IDEAL = "pind", "every core always in use"
SLEEPING_THREADS, TICK_MS = 20000, 10


def status_fields(pid: int, pattern: str) -> list[str]:
    text = "".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
    return re.findall(rf"{pattern}:\s*(\d+)", text)


def pid_of(env: Variables) -> int:
    return int(node_status(env)["daemon"]["pid"])


def hold(stack: ExitStack, launcher: Command, env: Variables) -> None:
    stack.enter_context(background([*launcher, "sleep", "1000"], env))
    wait_until(lambda: node_status(env)["jobs"], "the job got no cores")


def wake_ups(rounds: int) -> Samples:
    """A process is switched out once for every time that it has woken."""
    with ExitStack() as stack:
        empty, holding = (stack.enter_context(own_daemon()) for _ in range(2))
        run([PINRUN, "true"], env=empty)
        hold(stack, [PINRUN], holding)
        pids = {EMPTY: pid_of(empty), HOLDING: pid_of(holding)}

        def switches_after(seconds: float) -> dict[str, int]:
            time.sleep(seconds)
            return {
                name: sum(map(int, status_fields(pid, "ctxt_switches")))
                for name, pid in pids.items()
            }

        counts = [switches_after(0.5), *(switches_after(IDLE_SECONDS) for _ in range(rounds))]
    return {name: [new[name] - old[name] for old, new in pairwise(counts)] for name in pids}


def resident_size(rounds: int) -> Samples:
    def after_launches() -> float:
        with own_daemon() as env:
            for _ in range(100):
                run([PINRUN, "-n", "2", "true"], env=env)
            return megabytes(status_fields(pid_of(env), "VmHWM")[0])

    return interleave({"pind": after_launches}, rounds)


def time_claim(pid: int, env: Variables) -> float:
    """All the daemon's CPU time, that of the release and of the waiters' asking again too."""
    before = cpu_ms_of(pid)
    for _ in range(CLAIMS):
        cpus = run([PINRUN, "printenv", "PIN_CPUS"], env=env, patience=10).outputs[0]
        require(cpus == "3\n", f"the claim got CPUs {cpus}")
    return 1000 * (cpu_ms_of(pid) - before) / CLAIMS


def claim_costs(rounds: int) -> Samples:
    with ExitStack() as stack:
        envs = {name: stack.enter_context(own_daemon(MACHINE)) for name in (NO_QUEUE, QUEUE)}
        for env in envs.values():
            hold(stack, [*ON_THREE, "-n", "3"], env)
        for _ in range(WAITERS):
            stack.enter_context(background([*ON_THREE, "true"], envs[QUEUE]))

        def all_wait() -> bool:
            return len(node_status(envs[QUEUE])["waiting"]) == WAITERS

        wait_until(all_wait, "the jobs did not all come to wait")
        timers = {name: partial(time_claim, pid_of(env), env) for name, env in envs.items()}
        samples = interleave(timers, rounds)
        require(all_wait(), "jobs left the queue")
    return samples


def claims_beside_holders(memory: int, rounds: int) -> Samples:
    """From pin_claim() to the end of pin_release(). Every claim is for so much memory too."""

    def time_claims(env: Variables) -> float:
        return float(run([CLAIMANT, "time", str(CLAIMS), str(memory)], env=env).outputs[0])

    with ExitStack() as stack:
        envs = {name: stack.enter_context(own_daemon(LARGE_MACHINE)) for name in (NONE_HELD, HELD)}
        for env in envs.values():
            node_status(env)  # starts the daemon
        stack.enter_context(background([CLAIMANT, "hold", str(HOLDERS), str(memory)], envs[HELD]))

        def all_hold() -> bool:
            return len(node_status(envs[HELD])["jobs"]) == HOLDERS

        wait_until(all_hold, "the claims were not all granted")
        contenders = {name: partial(time_claims, env) for name, env in envs.items()}
        samples = interleave(contenders, rounds)
        require(all_hold(), "claims have ended")
    return samples


def mixed_waiters(rounds: int) -> Samples:
    def serve(env: Variables) -> dict[str, float]:
        command: Command = [CLAIMANT, "queue", str(MIXED_WAITERS), str(HOLD_MS)]
        ms, ncores = map(float, run(command, env=env).outputs[0].split())
        return {SERVED: ms, IDEAL: ncores * HOLD_MS / LARGE_CORES}

    with own_daemon(LARGE_MACHINE) as env:
        node_status(env)
        return interleave_figures([partial(serve, env)], rounds)


def beside_sleepers(tick_ms: int | None, rounds: int) -> Samples:
    ticking = [str(tick_ms)] if tick_ms else []
    command: Command = ["taskset", "-c", str(CPUS[0]), SLEEPERS, str(SLEEPING_THREADS), *ticking]
    launches = {
        "pinrun": through(PINRUN, "-n", 2),
        peers.MPICH.name: through(*peers.MPICH.launcher, "-n", 2),
    }
    with background(command) as sleepers:
        status = Path(f"/proc/{sleepers.pid}/status")

        def all_sleep() -> bool:
            require(sleepers.poll() is None, "the threads could not be started")
            return f"Threads:\t{1 + SLEEPING_THREADS + len(ticking)}\n" in status.read_text()

        wait_until(all_sleep, "the threads did not start")
        return interleave(timers(launches, 2 * [HERE]), rounds)


def comparisons() -> Iterator[Comparison]:
    never = [Target(name, "<=", 0) for name in (EMPTY, HOLDING)]
    yield Comparison(f"Wake-ups of an idle pind in {IDLE_SECONDS} s", "", wake_ups, 1, never)

    small = Target("pind", "<", 8)
    yield Comparison("Peak resident memory after 100 launches", "MB", resident_size, 1, [small])

    doubled = Target(QUEUE, "<=", 2, [NO_QUEUE])
    yield Comparison("pind's CPU time for a claim", "us", claim_costs, 21, [doubled])

    title = f"A libpin claim on {LARGE_CORES:,} cores"
    doubled = Target(HELD, "<=", 2, [NONE_HELD])
    yield Comparison(title, "ms", partial(claims_beside_holders, 0), 21, [doubled])
    with_memory = partial(claims_beside_holders, 1024)
    yield Comparison(f"{title}, all with memory", "ms", with_memory, 11, [Ratio(HELD, [NONE_HELD])])

    title = f"{MIXED_WAITERS} waiters of mixed widths, {HOLD_MS} ms each, on {LARGE_CORES:,} cores"
    yield Comparison(title, "ms", mixed_waiters, 5, [Target(SERVED, "<=", 1.5, [IDEAL])])

    title = f"Two ranks of true beside {SLEEPING_THREADS:,} sleeping threads of a pinned process"
    as_hydra = [Target("pinrun", "<=", 1, [peers.MPICH.name])]
    yield Comparison(title, "ms", partial(beside_sleepers, None), 31, as_hydra)
    ticking = partial(beside_sleepers, TICK_MS)
    yield Comparison(f"{title}, and one that wakes every {TICK_MS} ms", "ms", ticking, 31, as_hydra)
