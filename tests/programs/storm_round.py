"""A round of the storm: launches, kills and stops, and the search for what they left behind."""

import heapq
import itertools
import json
import os
import random
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from storm_history import check_history
from storm_host import (
    CORES,
    GPUS,
    Fault,
    Json,
    Process,
    User,
    below,
    children,
    is_locked,
    job_id,
    kill,
    read,
)
from storm_launch import CANCELS, DETACHED, STOPS, WAITING, Launch, Traffic, expand, instant, plan

AT_ONCE = 12
AUDIT_SECONDS = 0.1

Scene = Iterator[tuple[str, Callable[[], object]]]
"""Acts, and in between gives a condition that must come true, with words for it."""


def audit(status: Json) -> None:
    """The daemon's own account, which unlike the ranks' locks follows a move."""
    jobs = {job["job"]: job for job in status["jobs"]}
    for one, other in itertools.combinations(status["jobs"], 2):
        if one["parent"] != other["parent"]:
            continue
        if expand(one.get("gpus", "")) & expand(other.get("gpus", "")):
            raise Fault(f"a GPU has two owners: {one} and {other}")
        if expand(one["cpus"]) & expand(other["cpus"]) and not (one["shared"] or other["shared"]):
            raise Fault(f"a core has two holders, and neither is shared: {one} and {other}")
    for job in status["jobs"]:
        cpus = expand(job["cpus"])
        if not all(expand(rank["cpus"]) <= cpus for rank in job["ranks"]):
            raise Fault(f"a rank is outside its job: {job}")
        if (parent := jobs.get(job["parent"])) and not cpus <= expand(parent["cpus"]):
            raise Fault(f"a nested job is outside its parent: {job} and {parent}")


def is_starting(daemon: Process) -> bool:
    with suppress(OSError):
        return Path(f"/proc/{daemon.pid}/fd/2").readlink().name != "log"
    return False


def stray_files() -> list[object]:
    folders = {Path(line) for line in Path("folders").read_text().split()}
    return [*Path("tmp").iterdir(), *filter(Path.exists, folders)]


class Round:
    def __init__(
        self, seed: str, traffic: Traffic, launches: int, users: list[User], patience: float
    ) -> None:
        self.plans = random.Random(seed)
        self.dice = random.Random(f"{seed} acts")  # apart, since timing decides how often it rolls
        self.traffic, self.users, self.patience = traffic, users[: traffic.users], patience
        self.to_start = launches
        self.has_traffic = False
        self.running: dict[int, Launch] = {}
        self.commands: dict[int, Callable[[int], None]] = {}  # of pinctl, which take its status
        self.detached: list[Launch] = []
        self.status: Json = {"jobs": [], "waiting": []}  # the first user's latest
        self.agenda: list[tuple[float, int, Callable[[], None]]] = []
        self.order = itertools.count()
        self.counts: Counter[tuple[str, str]] = Counter()
        self.last_end = time.monotonic()

    def after(self, seconds: float, action: Callable[[], None]) -> None:
        heapq.heappush(self.agenda, (time.monotonic() + seconds, next(self.order), action))

    def start(self, launch: Launch) -> None:
        launch.start()
        self.running[launch.pid] = launch

    def start_traffic(self) -> None:
        launch = plan(self.plans, self.traffic, self.users)
        self.to_start -= 1
        if self.plans.random() < DETACHED and launch.kind != "link":
            launch.detach(f"d{self.to_start}")
            self.detached.append(launch)
        self.start(launch)
        self.counts["launches", launch.kind] += 1
        if not launch.name:
            self.prepare_fate(launch)
        if self.dice.random() < 0.05:
            self.after(instant(self.dice), lambda: self.read_history(launch.user))
        if self.dice.random() < 0.08:
            how = self.dice.choice([signal.SIGKILL] * 3 + [signal.SIGTERM])
            times = self.dice.choice([1, 1, 2, 3])
            self.after(instant(self.dice), lambda: self.strike_daemon(launch.user, how, times))
        if self.dice.random() < 0.02:
            self.after(instant(self.dice), lambda: self.stall_briefly(launch.user))
        if self.traffic.may_share:
            self.look(launch.user)

    def prepare_fate(self, launch: Launch) -> None:
        if launch.fate in STOPS:
            self.after(launch.delay, lambda: self.stop_briefly(launch))
        elif launch.fate != "spared":
            self.after(0 if launch.after_ranks else launch.delay, lambda: self.strike(launch))

    def follow_head(self, launch: Launch, status: int) -> None:
        launch.follow_head(status)
        self.counts["events", "a job was detached"] += 1
        if Path(f"/proc/{launch.pid}").exists():
            self.running[launch.pid] = launch
            self.prepare_fate(launch)
        else:  # it has ended unharmed, so the history must say that it succeeded
            self.judge(launch, 0)

    def pinctl(self, user: User, words: list[str], then: Callable[[int, str], None]) -> None:
        """In the background. `then` gets its status and its output."""
        output = os.memfd_create("output")

        def finish(status: int) -> None:
            text = os.pread(output, 1 << 12, 0).decode(errors="replace")
            os.close(output)
            then(status, text)

        self.commands[user.spawn(["pinctl", *words], {}, output)] = finish

    def read_history(self, user: User) -> None:
        """A reader moves the records of killed heads, and must not take a living one for that."""

        def judge(status: int, text: str) -> None:
            if status != 0:
                raise Fault(f"pinctl history exited with {status}: {text}")

        self.pinctl(user, ["history"], judge)

    def cancel(self, launch: Launch) -> None:
        """It is refused for a job that has ended, or has only just been started."""

        def judge(status: int, text: str) -> None:
            if status not in (0, 1):
                raise Fault(f"pinctl cancel exited with {status} for {launch}: {text}")
            if status == 0:
                self.counts["kills", launch.fate + (", detached" if launch.name else "")] += 1
            else:
                self.after(0.01, lambda: self.strike(launch))

        launch.struck = True
        job = launch.job or job_id(launch.pid)
        self.pinctl(launch.user, [*launch.fate.split(), job], judge)

    def strike(self, launch: Launch) -> None:
        if not launch.pid:
            return
        family = list(below(launch.pid))
        agents = [process for process in family if process.name in ("pinrun", "mpirun")]
        ranks = [each for each in family if each.name in ("storm_rank", "openmpi4", "mpich4")]
        if launch.after_ranks:
            launch.after_ranks = not ranks
            self.after(launch.delay / 4 if ranks else 0.01, lambda: self.strike(launch))
            return
        if launch.fate in CANCELS:
            self.cancel(launch)
            return
        if launch.fate in ("agent", "rank"):
            # Of the pinruns below the head, only the first is sure to take the job with it.
            among = ranks if launch.fate == "rank" else agents[: 1 if launch.endless else None]
            if not among or not kill(among[int(launch.luck * len(among))]):
                self.after(0.01, lambda: self.strike(launch))
                return
        else:  # a child keeps its id until it is reaped
            os.kill(-launch.pid if launch.fate == "head's group" else launch.pid, signal.SIGKILL)
            for agent in agents if launch.fate == "every pinrun" else []:
                kill(agent)
        launch.struck = True
        self.counts["kills", launch.fate + ("" if ranks else ", with no rank running")] += 1

    def stop(self, launch: Launch, how: str) -> Callable[[], None]:
        """Returns what continues it."""
        family = list(below(launch.pid))
        agents = [each for each in family if "every" in how and each.name in ("pinrun", "mpirun")]
        if how == "Ctrl-Z":
            os.killpg(launch.pid, signal.SIGTSTP)
        else:
            os.kill(launch.pid, signal.SIGSTOP)
        for agent in agents:
            kill(agent, signal.SIGSTOP)
        waits = launch.has_said(WAITING) and not launch.has_said("seated")
        self.counts["stops", how + (", of a waiter" if waits else "")] += 1

        def resume() -> None:
            for agent in agents:
                kill(agent, signal.SIGCONT)
            if launch.pid:
                os.killpg(launch.pid, signal.SIGCONT)

        return resume

    def stop_briefly(self, launch: Launch) -> None:
        if launch.pid:
            resume = self.stop(launch, launch.fate)
            self.after(instant(self.dice), lambda: self.resume_when_stopped(launch, resume))

    def resume_when_stopped(self, launch: Launch, resume: Callable[[], None]) -> None:
        """As a shell does, which offers `fg` only then."""
        if launch.pid and not launch.is_stopped():
            self.after(0.005, lambda: self.resume_when_stopped(launch, resume))
        else:
            resume()

    def daemon_of(self, user: User) -> Process | None:
        orphans = children(os.getpid(), but=self.running)
        return next((each for each in orphans if each.name == "pind" and user.owns(each)), None)

    def strike_daemon(self, user: User, how: int, times: int) -> None:
        """Each further time it is the successor's turn, as soon as that is seen."""
        if user.stalled:
            return
        daemon = self.daemon_of(user)
        starting = ", starting" if daemon and is_starting(daemon) else ""
        if daemon and kill(daemon, how):
            self.counts["kills", f"pind, {signal.Signals(how).name}{starting}"] += 1
            times -= 1
        if times and self.running:
            self.after(0.001, lambda: self.strike_daemon(user, how, times))

    def stall(self, user: User) -> bool:
        daemon = None if user.stalled else self.daemon_of(user)
        if not daemon or not kill(daemon, signal.SIGSTOP):
            return False
        user.stalled = daemon
        return True

    def end_stall(self, user: User) -> None:
        if user.stalled:
            kill(user.stalled, signal.SIGCONT)
        user.stalled = None

    def stall_briefly(self, user: User) -> None:
        if self.stall(user):
            self.counts["stops", "pind, briefly"] += 1
            self.after(2 * instant(self.dice), lambda: self.end_stall(user))

    def look(self, user: User) -> None:
        if status := user.status():
            audit(status)
            self.counts["checks", "the daemon's account"] += 1
            self.status = status if user is self.users[0] else self.status

    def keep_looking(self) -> None:
        self.look(self.users[0])
        self.after(AUDIT_SECONDS, self.keep_looking)

    def judge(self, launch: Launch, status: int) -> None:
        launch.status = status
        launch.judge(status)
        moves = sum(len(history) - 1 for history in launch.bindings())
        self.counts["events", "a rank's CPUs changed"] += moves
        self.counts["events", "a launch had to wait"] += launch.has_said(WAITING)
        self.counts["events", "a launch of the second user"] += launch.user is not self.users[0]
        os.close(launch.output)
        launch.pid = 0
        self.last_end = time.monotonic()

    def take_exit(self, pid: int, status: int) -> None:
        if launch := self.running.pop(pid, None):
            (self.follow_head if launch.name and not launch.job else self.judge)(launch, status)
        elif pid in self.commands:
            self.commands.pop(pid)(status)
        elif -status in (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS):
            raise Fault(f"an orphan or pind crashed: {signal.strsignal(-status)}")

    def reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                self.take_exit(ended[0], os.waitstatus_to_exitcode(ended[1]))

    def step(self) -> None:
        while self.has_traffic and self.to_start and len(self.running) < AT_ONCE:
            self.start_traffic()
        pause = self.agenda[0][0] - time.monotonic() if self.agenda else AUDIT_SECONDS
        signal.sigtimedwait([signal.SIGCHLD], max(pause, 0))
        if faults := read("faults"):
            raise Fault("\n".join([faults, *self.describe()]))
        self.reap()
        now = time.monotonic()
        while self.agenda and self.agenda[0][0] <= now:
            heapq.heappop(self.agenda)[2]()

    def describe(self) -> Iterator[str]:
        for launch in self.running.values():
            yield from (str(launch), *launch.lines())
            yield f"below it: {list(below(launch.pid))}"
        for user in self.users:
            status = user.status() or {}
            for key in "jobs", "waiting":
                yield from (f"{user.folder.name}'s {key}: {job}" for job in status.get(key, []))
            yield from read(f"{user.folder}/log").splitlines()[-10:]

    def wait_until(self, what: str, condition: Callable[[], object]) -> None:
        """It has as long as launches keep ending, since those may be in the way."""
        self.last_end = time.monotonic()
        while not condition():
            if time.monotonic() > self.last_end + self.patience:
                raise Fault("\n".join([f"it never happened that {what}", *self.describe()]))
            self.step()

    def await_none(self, find: Callable[[], list[object]]) -> None:
        deadline = time.monotonic() + self.patience
        while left := find():
            if time.monotonic() > deadline:
                raise Fault(f"left behind: {left}")
            self.step()

    def all_but_the_daemons(self) -> list[object]:
        left: list[object] = []
        daemons = set()
        for user in self.users:
            status = json.loads(user.run("pinctl", "status", "--json"))
            daemons.add(status["daemon"]["pid"])
            left += [*status["jobs"], *status["waiting"], *(user.folder / "claims").iterdir()]
            left += [core for core in status["cores"] if core["state"] != "free"]
        left += [process for process in below(os.getpid()) if process.pid not in daemons]
        return left or (["a lock"] if is_locked() else [])

    def play(self, scene: Scene) -> None:
        self.keep_looking()
        for what, condition in scene:
            self.wait_until(what, condition)
        self.has_traffic = True
        self.wait_until("all launches ended", lambda: not self.to_start and not self.running)
        self.agenda.clear()
        for user in self.users:
            self.end_stall(user)
        self.await_none(self.all_but_the_daemons)
        # This also clears away after launches of which no pinrun lived to do so.
        for user in self.users:
            whole = f"pinrun -n {GPUS} --cpus-per-rank {CORES // GPUS} --gpus-per-rank 1"
            user.run(*whole.split(), "--when-full", "fail", "true")
            self.await_none(self.all_but_the_daemons)
        self.await_none(stray_files)
        for user in self.users:
            check_history(user, [each for each in self.detached if each.user is user])
        self.counts["checks", "a detached job is in the history once"] += len(self.detached)
