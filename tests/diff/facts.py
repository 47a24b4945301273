"""Runs a line under one launcher, and gathers all that can be seen of it as named facts."""

import os
import re
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import sandbox

Facts = dict[str, str]

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BUILD = Path(os.environ.get("PIN_TEST_BUILD", ROOT / "build")).resolve()
MPI_ROOT = Path(root).resolve() if (root := os.environ.get("PIN_TEST_MPI_ROOT")) else None
DEBIAN = {"openmpi4": "/usr/bin/mpirun.openmpi", "mpich4": "/usr/bin/mpiexec.mpich"}

PATIENCE = 60  # seconds; only a failing case waits that long
WORK = Path("/tmp/work")
LINKS = Path("/run/links")
SYSTEM = ["/usr/sbin", "/usr/bin", "/sbin", "/bin"]

# What launchers themselves say, as opposed to the ranks. Pin may say it only on stderr.
MESSAGE = re.compile(
    r"""^-{70,}\n(?:.*\n)*?-{70,}\n\0?                    # Open MPI
      | ^\[node:\d+\]\ (?:plm:|prterun:|mpiexec:|.*ORTE_ERROR_LOG|.*PMIX\ ERROR).*\n
      | ^mpiexec:\ Forwarding\ signal.*\n
      | ^\d+\ total\ processes\ failed.*\n
      | ^\n={70,}\n(?:=\ .*\n)+={70,}\n                   # Hydra
      | ^YOUR\ APPLICATION\ TERMINATED.*\n.*\n.*\n
      | ^(?:\[(?:mpiexec|proxy:[\d:]+)@\w+\]\ )+.*\n
      | ^(?:HYDU_create_process|I_MPI_JOB_TIMEOUT\ =)\ .*\n
      | ^pinrun:\ .*\n(?:\ \ .*\n)*                       # Pin
    """,
    re.MULTILINE | re.VERBOSE,
)


def install_launchers(library: str, under_pin: bool) -> Path:
    """Returns the library's prefix. Both launchers get one PATH, but only Pin has LINKS."""
    if under_pin:
        LINKS.symlink_to(BUILD / "compat")
    if MPI_ROOT and library not in DEBIAN:
        return MPI_ROOT / library
    # Debian's two share /usr/bin, where only one of them has the plain names.
    Path("/run/mpi/bin").mkdir(parents=True)
    for name in ("mpirun", "mpiexec", "oshrun"):
        Path("/run/mpi/bin", name).symlink_to(DEBIAN[library])
    Path("/run/mpi/bin/hydra_pmi_proxy").symlink_to("/usr/bin/hydra_pmi_proxy")
    return Path("/run/mpi")


def environment(library: str, prefix: Path) -> dict[str, str]:
    programs = [HERE / "bin", BUILD / "tests/diff", BUILD / "tests/mpi" / library]
    variables = {
        "PATH": ":".join(map(str, [LINKS, prefix / "bin", *programs, *SYSTEM])),
        "HOME": "/tmp/home",
        "TMPDIR": "/tmp/tmp",
        "LC_ALL": "C.UTF-8",
        "PIN_HISTORY": "/run/history",
        "PIND_DIR": "/run/pind",
        "PIND_TOPOLOGY": "package:2 numa:1 l3:1 core:6 pu:1",
    }
    if library.startswith("openmpi"):
        variables |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    if library == "intel":
        variables |= {"I_MPI_ROOT": str(prefix), "FI_PROVIDER_PATH": f"{prefix}/lib"}
    return variables


def holds_in_time(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def processes() -> list[str]:
    """The name of each other process, but for a `sleep 600` that no signal is about to end."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            status = (folder / "status").read_text()
            if folder.name == "1" or "State:\tZ" in status:
                continue
            at_rest = "State:\tS" in status and not re.search(r"Pnd:\t0*[^0\n]", status)
            stays = at_rest and (folder / "cmdline").read_text() == "sleep\x00600\x00"
            found.append("sleep 600" if stays else status.split()[1])
    return sorted(found)


def run(line: str, variables: dict[str, str]) -> str:
    """Returns the status, once the processes that were on their way out are gone."""
    ended: dict[int, int] = {}

    def reap() -> dict[int, int]:
        with suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                ended[child[0]] = os.waitstatus_to_exitcode(child[1])
        return ended

    with Path("/run/stdout").open("a") as stdout, Path("/run/stderr").open("a") as stderr:
        shell = subprocess.Popen(
            ["env", "--default-signal", "bash", "-c", f". {HERE}/prelude.bash; {line}\nexit"],
            stdin=subprocess.PIPE,  # Hydra may die of passing on an early end of file
            stdout=stdout,
            stderr=stderr,
            cwd=WORK,
            env=variables,
            start_new_session=True,
        )
    if not holds_in_time(lambda: shell.pid in reap(), PATIENCE):
        return "hangs"
    holds_in_time(lambda: bool(reap()) and set(processes()) <= {"sleep 600", "pind"}, PATIENCE / 4)
    return str(ended[shell.pid])


def read(path: Path) -> str:
    """Each byte becomes one character, so that none is lost or translated."""
    return path.read_bytes().decode("latin-1")


def output(under_pin: bool) -> Facts:
    facts = {name: read(Path("/run", name)) for name in ("stdout", "stderr")} | {"messages": ""}
    for stream in ["stderr"] if under_pin else ["stdout", "stderr"]:
        facts["messages"] += "".join(MESSAGE.findall(facts[stream]))
        facts[stream] = MESSAGE.sub("", facts[stream])
    return facts


def files() -> Facts:
    facts: Facts = {}
    for path in WORK.rglob("*"):
        if path.name == "environ":
            pairs = (entry.partition("=") for entry in read(path).split("\0") if entry)
            facts |= {f"${name}": value for name, _, value in pairs}
        elif path.is_file():
            facts[f"./{path.relative_to(WORK)}"] = read(path)
    return facts


def leftovers(before: set[Path]) -> Facts:
    names = processes()
    segments = Path("/proc/sysvipc/shm").read_text().splitlines()[1:]
    return {
        "daemon": " ".join({"pind"} & set(names)),
        "processes": ", ".join(name for name in names if name != "pind"),
        "litter": " ".join(sorted(map(str, temporary_files() - before))),
        "segments": "\n".join(segments),
    }


def temporary_files() -> set[Path]:
    folders = ("/dev/shm", "/tmp", "/tmp/tmp", "/tmp/home")
    return {path for folder in folders for path in Path(folder).iterdir()}


def observe(line: str, library: str, under_pin: bool) -> Facts:
    def gather() -> Facts:
        variables = environment(library, install_launchers(library, under_pin))
        for folder in (WORK, variables["HOME"], variables["TMPDIR"]):
            Path(folder).mkdir(exist_ok=True)
        before = temporary_files()
        status = run(line, variables)
        seen = {"status": status} | output(under_pin) | leftovers(before)
        return {name: text for name, text in seen.items() if text} | files()

    return sandbox.call(gather, [ROOT, BUILD, *filter(None, [MPI_ROOT])])
