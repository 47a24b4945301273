"""The storm's pretend host: its files, its users, and the processes below this one."""

import ctypes
import fcntl
import io
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BUILD = Path(os.environ.get("PIN_TEST_BUILD", Path(__file__).parents[2] / "build")).resolve()
CORES, GPUS = 12, 4
PIDS = 10_000_000
OTHER_UID = 54321
PR_SET_CHILD_SUBREAPER = 36

Json = dict[str, Any]


class Fault(Exception):
    pass


@dataclass
class Process:
    pid: int
    name: str
    state: str


@dataclass
class User:
    """Has a daemon of its own, which sees the other user's jobs only by their locks."""

    folder: Path
    prefix: list[str]  # of its commands
    env: dict[str, str]
    stalled: Process | None = None  # its daemon, while that is stopped

    def run(self, *command: str) -> str:
        done = subprocess.run(
            [*self.prefix, *command], capture_output=True, text=True, env=self.env, timeout=60
        )
        if done.returncode != 0 or done.stderr:
            raise Fault(f"'{' '.join(command)}' exited with {done.returncode}: {done.stderr}")
        return done.stdout

    def spawn(self, command: list[str], env: dict[str, str], output: int) -> int:
        """In a process group of its own. The caller reaps it."""
        words = [*self.prefix, f"{self.folder.parent}/bin/{command[0]}", *command[1:]]
        return os.posix_spawn(
            words[0],
            words,
            self.env | env,
            file_actions=[
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                # Appending is atomic, also for ranks that write there themselves.
                (os.POSIX_SPAWN_OPEN, 1, f"/dev/fd/{output}", os.O_WRONLY | os.O_APPEND, 0),
                (os.POSIX_SPAWN_DUP2, 1, 2),
            ],
            setpgroup=0,
            setsigmask=(),
            setsigdef=[signal.SIGTSTP],
        )

    def status(self) -> Json | None:
        """Unlike pinctl, this starts no daemon, and takes a fraction of a launch's time."""
        if self.stalled:
            return None
        with suppress(ConnectionError, FileNotFoundError), socket.socket(socket.AF_UNIX) as link:
            link.settimeout(60)
            link.connect(f"{self.folder.name}/socket")
            link.sendall(b'{"version":1,"verb":"status"}\n')
            with link.makefile("rb") as reply:
                if (line := reply.readline()).endswith(b"\n"):
                    return dict(json.loads(line))
        return None

    def owns(self, process: Process) -> bool:
        return f"PIND_DIR={self.folder}" in environment(process)


def read(path: str) -> str:
    """Nothing if the process is gone. At a fraction of pathlib's cost, to catch brief moments."""
    try:
        with io.FileIO(path) as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def job_id(head: int) -> str:
    """As pin_job_id() makes it: in a container, the number also tells the pid namespace."""
    namespace = max(Path("/proc/self/ns/pid").stat().st_ino - 0xF0000000 + 1, 0)
    return f"{os.uname().nodename.partition('.')[0]}.{namespace * PIDS + head}"


def environment(process: Process) -> list[str]:
    return read(f"/proc/{process.pid}/environ").split("\0")


def children(pid: int, but: Container[int] = ()) -> Iterator[Process]:
    for child in map(int, read(f"/proc/{pid}/task/{pid}/children").split()):
        name, _, rest = ("" if child in but else read(f"/proc/{child}/stat")).rpartition(") ")
        if name and not rest.startswith("Z"):
            yield Process(child, name.partition("(")[2], rest[0])


def below(pid: int) -> Iterator[Process]:
    for child in children(pid):
        yield child
        yield from below(child.pid)


def kill(process: Process, how: int = signal.SIGKILL) -> bool:
    """Only a process of this host, by a descriptor that cannot come to mean another."""
    with suppress(OSError), io.FileIO(os.pidfd_open(process.pid)) as handle:
        if f"STORM_HOST={Path.cwd()}" in environment(process):
            signal.pidfd_send_signal(handle.fileno(), how)
            return True
    return False


def is_locked(start: int = 0, length: int = 0) -> bool:
    """Whether a claim has a lock there. Only for a lull, as the daemons see this test's lock."""
    with Path("locks").open("w") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, length, start)
        except BlockingIOError:
            return True
    return False


def topology() -> str:
    """Two packages, each with half of the cores and GPUs. Only XML can describe a GPU."""

    def part(kind: str, index: int, cpus: int, nodes: int, inner: str = "") -> str:
        sets = f'cpuset="{cpus:#x}" complete_cpuset="{cpus:#x}"'
        sets += f' nodeset="{nodes:#x}" complete_nodeset="{nodes:#x}"'
        return f'<object type="{kind}" os_index="{index}" {sets}>\n{inner}</object>\n'

    def package(index: int) -> str:
        half, node = CORES // 2, 1 << index
        cpus = (1 << half) - 1 << index * half
        inner = part("NUMANode", index, cpus, node)
        for cpu in range(index * half, (index + 1) * half):
            inner += part("Core", cpu, 1 << cpu, node, part("PU", cpu, 1 << cpu, node))
        for gpu in range(index, GPUS, 2):
            inner += f'<object type="PCIDev" pci_busid="0000:{gpu + 1:02}:00.0"'
            inner += ' pci_type="0302 [10de:20b0] [0000:0000] a1"/>\n'
        return part("Package", index, cpus, node, inner)

    machine = part("Machine", 0, (1 << CORES) - 1, 3, package(0) + package(1))
    return f'<?xml version="1.0"?>\n<topology version="2.0">\n{machine}</topology>\n'


def make_files(folder: Path) -> None:
    folder.chmod(0o755)
    for name in "cores", "gpus", "faults", "folders", "locks":
        Path(name).touch()
        Path(name).chmod(0o666)
    Path("tmp").mkdir()
    Path("tmp").chmod(0o1777)
    Path("topology.xml").write_text(topology())
    Path("bin").mkdir()  # the other user may be unable to reach the build
    Path("bin/rsh").write_text('#!/bin/sh\nexec sh -c "$2"\n')  # every host is this one
    Path("bin/rsh").chmod(0o755)
    for program in "bin/pinrun", "bin/pind", "bin/pinctl", "tests/programs/storm_rank":
        shutil.copy(BUILD / program, "bin")
    shutil.copy(BUILD / "tests/mpi/mpich4/probe", "bin/mpich4")
    shutil.copy(BUILD / "tests/mpi/openmpi4/probe", "bin/openmpi4")
    Path("bin/mpirun").symlink_to("pinrun")


def make_user(folder: Path, name: str, uid: int) -> User:
    home = folder / name
    home.mkdir(0o700)
    os.chown(home, uid, -1)
    os.link("locks", home / "locks")
    foreign = ("PBS_", "SLURM_", "OMP_", "CUDA_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    env.update(
        PATH=f"{folder}/bin:{os.environ['PATH']}",
        PIND_DIR=str(home),
        PIN_HISTORY=str(home / "history"),
        PIND_TOPOLOGY=str(folder / "topology.xml"),
        PIN_RSH=str(folder / "bin/rsh"),
        STORM_HOST=str(folder),
        TMPDIR=str(folder / "tmp"),
    )
    become = f"{shutil.which('setpriv')} --reuid {uid} --regid {uid} --clear-groups"
    return User(home, [] if uid == os.geteuid() else become.split(), env)


@contextmanager
def host() -> Iterator[list[User]]:
    """Becomes the working directory. Only under root do the two users have different ids."""
    os.umask(0o022)
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    folder = Path(tempfile.mkdtemp(prefix="pin-storm.", dir="/tmp"))  # where both users can go
    os.chdir(folder)
    try:
        make_files(folder)
        own = os.geteuid()
        yield [make_user(folder, "ana", own), make_user(folder, "bo", own or OTHER_UID)]
    finally:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while left := list(below(os.getpid())):
            for process in left:
                kill(process)
        shutil.rmtree(folder)
