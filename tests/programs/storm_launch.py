"""The storm's launches: how one is drawn, and what it may say."""

import os
import random
import re
import signal
from dataclasses import dataclass, field

from storm_host import CORES, GPUS, PIDS, Fault, User, read

KINDS = {"plain": 52, "wide": 10, "GPU": 8, "pinctl": 6, "nested": 8, "remote": 8, "sweep": 6}
KINDS |= {"MPI": 2}
KILLS = {"head": 10, "head's group": 5, "agent": 15, "every pinrun": 5, "rank": 10}
STOPS = {"Ctrl-Z": 3, "SIGSTOP to the head": 2, "SIGSTOP to every pinrun": 2}
CANCELS = {"cancel": 5, "cancel --signal KILL": 2}
FATES = {"spared": 44, **KILLS, **STOPS, **CANCELS}
DETACHED = 0.2  # of the launches

# How a launch treats others' cores, and whether its ranks must be alone on theirs.
MANNERS = {
    "default": {},
    "waits": {"PIN_WHEN_FULL": "wait"},
    "waits, and stays": {"PIN_WHEN_FULL": "wait", "PIN_MOVE": "0"},
    "waits, and may move": {"PIN_WHEN_FULL": "wait", "STORM_CORES": "loose"},
    "shares": {"PIN_WHEN_FULL": "share", "STORM_CORES": "loose"},
    "as mpirun": {"STORM_CORES": "loose"},
}

BINDING = re.compile(r"rank (\d+) pid \d+ host \S+ (?:moved from )?cpus (\S+)(?: to (\S+))?")
WAITING = "waiting for cores"
SHARING = "shares"


@dataclass(frozen=True)
class Traffic:
    """The launches of a round."""

    manners: dict[str, int]
    widest: int = CORES
    users: int = 1

    @property
    def may_share(self) -> bool:
        return "shares" in self.manners


@dataclass
class Launch:
    kind: str
    user: User
    command: list[str]
    env: dict[str, str]
    ranks: int
    fate: str = "spared"
    endless: bool = False  # its ranks stay until they are killed
    delay: float = 0  # of its fate, in seconds
    after_ranks: bool = False  # that counts from when a rank is seen, and not from the start
    luck: float = 0  # chooses among several victims
    pid: int = 0  # while it has not been reaped
    output: int = -1
    struck: bool = False
    is_elastic: bool = False  # its ranks' widths may change
    name: str = ""  # if it is detached
    job: str = ""  # its id, once --detach has printed that
    status: int = 0
    may_say: list[str] = field(default_factory=lambda: [WAITING])

    def __repr__(self) -> str:
        words = [*(f"{name}={value}" for name, value in self.env.items()), *self.command]
        return f"[{self.user.folder.name}, pid {self.pid}, {self.fate}: {' '.join(words)}]"

    def start(self) -> None:
        self.output = os.memfd_create("output")
        self.pid = self.user.spawn(self.command, self.env, self.output)

    def detach(self, name: str) -> None:
        """Call it before start(). A shell's Ctrl-Z cannot reach such a job."""
        self.name = name
        options = [f"--detach={self.user.folder}/{name}.out", "--name", name]
        after = 2 if self.kind == "pinctl" else 1
        self.command[after:after] = options
        self.fate = "SIGSTOP to the head" if self.fate == "Ctrl-Z" else self.fate

    def follow_head(self, status: int) -> None:
        """Once the process that was started has left a detached job to its head."""
        ids = [line for line in self.lines() if re.fullmatch(r"\S+\.\d+", line)]
        if status != 0 or len(ids) != 1:
            raise self.fault(f"--detach exited with {status}")
        self.job = ids[0]
        self.pid = int(self.job.rpartition(".")[2]) % PIDS
        os.close(self.output)
        self.output = os.open(self.user.folder / f"{self.name}.out", os.O_RDONLY)

    def lines(self) -> list[str]:
        text = os.pread(self.output, 1 << 16, 0).decode(errors="replace")
        return text.split("\n")[:-1]

    def has_said(self, words: str) -> bool:
        return any(words in line for line in self.lines())

    def is_stopped(self) -> bool:
        return ") T " in read(f"/proc/{self.pid}/stat")

    def is_seated(self) -> bool:
        return self.lines().count("seated") == self.ranks

    def bindings(self) -> list[list[set[int]]]:
        """For each rank, the CPUs that --report-bindings has given it so far."""
        ranks: dict[int, list[set[int]]] = {}
        for found in filter(None, map(BINDING.search, self.lines())):
            history = ranks.setdefault(int(found[1]), [])
            if not found[3]:
                history.append(expand(found[2]))
                continue
            old, new = expand(found[2]), expand(found[3])
            if history and history[-1] != old:
                raise self.fault("a rank moved from where it was not")
            if self.env.get("STORM_CORES", "own") == "own":
                raise self.fault("a rank moved that had to stay")
            if len(old) != len(new) and not self.is_elastic:
                raise self.fault("a rank's width changed")
            history.append(new)
        return [ranks[rank] for rank in sorted(ranks)]

    def judge(self, status: int) -> None:
        said = [line for line in self.lines() if line.startswith(("pinrun: ", "mpirun: "))]
        said = [line for line in said if not BINDING.search(line)]
        if SHARING not in self.may_say and any(SHARING in line for line in said):
            raise self.fault("a job shares cores unasked")
        if self.struck:
            is_right = status in (0, 1, 125, 137, -signal.SIGKILL)
            is_right |= self.fate == "cancel" and status == 128 + signal.SIGTERM
        else:
            is_right = status == 0 and self.is_seated()
            is_right &= all(any(words in line for words in self.may_say) for line in said)
        if not is_right:
            raise self.fault(f"exit status {status}")

    def fault(self, what: str) -> Fault:
        return Fault("\n".join([f"{what}: {self}", *self.lines()]))


def expand(cpus: str) -> set[int]:
    ranges = re.findall(r"(\d+)(?:-(\d+))?", cpus)
    return {cpu for first, last in ranges for cpu in range(int(first), int(last or first) + 1)}


def instant(dice: random.Random) -> float:
    """From 0.1 to 100 ms, with as many in each decade, so that start-up gets its share."""
    return float(10 ** dice.uniform(-4, -1))


def draw(dice: random.Random, weights: dict[str, int]) -> str:
    return dice.choices(list(weights), list(weights.values()))[0]


def is_fatal(fate: str, kind: str, form: str) -> bool:
    """A sweep outlives a task, and a remote agent its keeper. Nothing finds a process that has
    left its group once all of pinrun is dead.
    """
    return {
        "agent": kind != "remote" and (kind, form) != ("sweep", "escaped"),
        "rank": kind != "sweep",
        "every pinrun": form != "escaped",
    }.get(fate, fate in KILLS | CANCELS)


def draw_launcher(dice: random.Random, kind: str, widest: int) -> tuple[str, int]:
    """Its words, and the number of ranks."""
    size = min(dice.choice([1, 1, 1, 2, 2, 3, 4, 6, 8, CORES]), widest)
    few = dice.randint(1, min(3, widest // 2))
    return {
        "plain": (f"pinrun --report-bindings -n {size}", size),
        "link": (f"mpirun --report-bindings -n {size}", size),
        "wide": (f"pinrun --report-bindings -n 2 --cpus-per-rank {few}", 2),
        "GPU": (f"pinrun --report-bindings -n {few} --gpus-per-rank {GPUS // 2 // few or 1}", few),
        "pinctl": (f"pinctl run --cores {size} --", 1),
        "nested": (f"pinrun -n 2 --cpus-per-rank {few} pinrun -n {few}", 2 * few),
        "remote": (f"pinrun --report-bindings -hosts far -n {size}", size),
        "sweep": ("pinrun --sweep 1..3" + (f" -n {few}" if few > 1 else ""), 3 * few),
        "MPI": ("pinrun -n 2 -iface lo", 2),
    }[kind]


def plan(dice: random.Random, traffic: Traffic, users: list[User]) -> Launch:
    manner, fate = draw(dice, traffic.manners), draw(dice, FATES)
    kind = "link" if manner == "as mpirun" else draw(dice, KINDS)
    form = draw(dice, {"alone": 6, "child": 3, "escaped": 1})
    endless = is_fatal(fate, kind, form) and kind != "MPI" and dice.random() < 0.5
    words, ranks = draw_launcher(dice, kind, traffic.widest)
    command = [*words.split(), "storm_rank", form, str(-1 if endless else dice.randrange(30))]
    if kind == "MPI":
        command.append(dice.choice(["bin/openmpi4", "bin/mpich4"]))
    return Launch(
        kind,
        dice.choice(users[: traffic.users]),
        command,
        MANNERS[manner] | ({"STORM_GPUS": "1"} if kind == "GPU" else {}),
        ranks,
        fate,
        endless,
        delay=instant(dice),
        after_ranks=fate in KILLS | CANCELS and dice.random() < 0.5,
        luck=dice.random(),
        may_say=[WAITING, SHARING] if traffic.may_share else [WAITING],
    )
