"""The MPI libraries that are installed, each with its own launcher."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import BUILD, Command, Run, run

OWN = "own launcher"


@dataclass(frozen=True)
class Peer:
    name: str
    library: str
    """As the Makefile's MPI_NAMES has it."""
    launcher: Command
    pinning: Command
    """The options that give each rank a core."""
    crowding: Command = ()
    """The options that allow more ranks than cores."""

    @property
    def link(self) -> Command:
        """Pin under the launcher's name."""
        name = "mpirun" if "mpirun" in Path(self.launcher[0]).name else "mpiexec"
        return [BUILD / "compat" / name, *self.launcher[1:]]

    def program(self, name: str) -> Path:
        return BUILD / "tests/mpi" / self.library / name


_AS_ROOT = "--allow-run-as-root"
_TO_CORE = ["--bind-to", "core"]
_CROWD = ["--oversubscribe"]

OPEN_MPI = Peer("Open MPI 4", "openmpi4", ["mpirun.openmpi", _AS_ROOT], _TO_CORE, _CROWD)
MPICH = Peer("MPICH 4", "mpich4", ["mpiexec.mpich"], _TO_CORE)


def installed() -> list[Peer]:
    peers = [OPEN_MPI, MPICH]
    if root := os.environ.get("PIN_TEST_MPI_ROOT"):
        open_mpi_5 = [f"{root}/openmpi5/bin/mpirun", _AS_ROOT]
        intel_pinning = ["-genv", "I_MPI_PIN_DOMAIN", "core"]
        peers += [
            Peer("Open MPI 5", "openmpi5", open_mpi_5, _TO_CORE, _CROWD),
            Peer("MPICH 5", "mpich5", [f"{root}/mpich5/bin/mpiexec"], _TO_CORE),
            Peer("MVAPICH", "mvapich", [f"{root}/mvapich/bin/mpiexec"], _TO_CORE),
            Peer("Intel MPI", "intel", [f"{root}/intel/bin/mpiexec.hydra"], intel_pinning),
        ]
    return [peer for peer in peers if shutil.which(peer.launcher[0])]


def run_apart(commands: Sequence[Command]) -> Run:
    """Like run(), but with a TMPDIR each: two mpiruns trip over each other's session folder."""
    with tempfile.TemporaryDirectory() as parent:
        return run(*(["env", f"TMPDIR={tempfile.mkdtemp(dir=parent)}", *each] for each in commands))
