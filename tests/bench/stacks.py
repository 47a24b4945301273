"""What the stacks of a large deadlocked job cost."""

import fcntl
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import peers
from harness import (
    PINCTL,
    PINRUN,
    Command,
    Comparison,
    Samples,
    Target,
    background,
    children_cpu_ms,
    require,
    run,
    wait_until,
)

RANKS, ODD, LINES = 256, 77, 8
CPU, WALL = "CPU time of Pin's processes", "until the answer"

# In MPI_Init, Open MPI polls with sleeps of 0.1 ms, so the first ranks would starve the last.
# The timer slack stretches those sleeps to 0.2 s.
START_GENTLY = 'echo 200000000 >/proc/self/timerslack_ns && exec "$@" >>"$0"'


def cpu_seconds(pid: int) -> float:
    """With that of the children which it has waited for, such as the unwinder."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def ask(head: int, samples: Samples) -> None:
    agent = int(Path(f"/proc/{head}/task/{head}/children").read_text().split()[0])

    def used() -> float:
        return cpu_seconds(head) + cpu_seconds(agent) + children_cpu_ms() / 1000

    before = used()
    answer = run([PINCTL, "stacks", str(head)])
    samples[CPU].append(used() - before)
    samples[WALL].append(answer.ms / 1000)
    picture = answer.outputs[0]
    require(f"rank {ODD} on" in picture and picture.count("\n") == LINES, f"it showed: {picture}")


def is_deadlocked(head: int) -> bool:
    answer = subprocess.run([PINCTL, "stacks", str(head)], capture_output=True, check=False)
    return answer.returncode == 0 and answer.stdout.count(b"\n") == LINES


def count_ready(output: str) -> int:
    return Path(output).read_text().count("ready")


def measure(rounds: int) -> Samples:
    """The ranks sleep at a gate until all have left MPI_Init, and only then begin to spin."""
    program = peers.OPEN_MPI.program("stuck")
    launch: Command = [PINRUN, "--oversubscribe", "-n", str(RANKS), "sh", "-c", START_GENTLY]
    samples: Samples = {CPU: [], WALL: []}
    with tempfile.NamedTemporaryFile() as gate, ExitStack() as stack:
        fcntl.flock(gate, fcntl.LOCK_EX)
        command = [*launch, gate.name, program, "recv", str(ODD), gate.name]
        job = stack.enter_context(background(command))
        wait_until(lambda: count_ready(gate.name) == RANKS, "the ranks are still in MPI_Init", 300)
        fcntl.flock(gate, fcntl.LOCK_UN)
        wait_until(lambda: is_deadlocked(job.pid), "the ranks have not deadlocked", 120, 2)
        for _ in range(rounds):
            ask(job.pid, samples)
    return samples


def comparisons() -> Iterator[Comparison]:
    title = f"pinctl stacks on {RANKS} ranks of Open MPI that spin in a deadlock"
    yield Comparison(title, "s", measure, 3, [Target(CPU, "<", 5)])
