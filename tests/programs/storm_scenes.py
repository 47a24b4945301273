"""What takes seconds: long jobs that must move, lend, grow or wait, amid a round's short ones."""

import itertools
import os
import signal
from collections.abc import Callable
from functools import partial

from storm_host import CORES, Json, is_locked, job_id
from storm_launch import MANNERS, SHARING, STOPS, WAITING, Launch, Traffic, expand
from storm_round import Round, Scene

THREADS = 3  # as storm_rank.c has it


def hold(storm: Round, ranks: int, manner: str, *options: str, **env: str) -> Launch:
    """A job that stays until it is released."""
    command = f"pinrun --report-bindings -n {ranks} {' '.join(options)} storm_rank alone -1"
    launch = Launch("long", storm.users[0], command.split(), MANNERS[manner] | env, ranks)
    launch.may_say += [SHARING] if storm.traffic.may_share else []
    storm.start(launch)
    return launch


def release(*launches: Launch) -> None:
    for launch in launches:
        os.kill(launch.pid, signal.SIGUSR2)


def use_threads(launch: Launch) -> None:
    launch.is_elastic = True
    launch.may_say.append("threads runnable")
    os.kill(launch.pid, signal.SIGUSR1)


def runs(launch: Launch) -> bool:
    return launch.is_seated() and len(launch.bindings()) == launch.ranks


def cpus_of(launch: Launch) -> set[int]:
    return {cpu for history in launch.bindings() for cpu in history[-1]}


def entry_of(storm: Round, launch: Launch) -> Json:
    """Empty unless the daemon and the job's agent agree on its CPUs."""
    jobs = (job for job in storm.status["jobs"] if job["job"] == job_id(launch.pid))
    return next((job for job in jobs if expand(job["cpus"]) == cpus_of(launch)), {})


def has_width(storm: Round, launch: Launch, test: Callable[[int], bool]) -> bool:
    return bool(entry_of(storm, launch)) and test(len(cpus_of(launch)))


def are_apart(storm: Round, one: Launch, other: Launch) -> bool:
    unshared = all(not entry_of(storm, each).get("shared", True) for each in (one, other))
    return unshared and not cpus_of(one) & cpus_of(other)


def locks_match(*launches: Launch) -> bool:
    locked = {cpu for cpu in range(CORES) if is_locked(cpu, 1)}
    return locked == {cpu for launch in launches for cpu in cpus_of(launch)}


def no_scene(_storm: Round) -> Scene:
    yield from ()


def moves(storm: Round) -> Scene:
    jobs = []
    for _ in range(4):
        jobs.append(hold(storm, CORES // 3, "shares"))
        yield "a job that may share started", partial(runs, jobs[-1])
    pairs = itertools.combinations(jobs, 2)
    one, other = next(pair for pair in pairs if cpus_of(pair[0]) & cpus_of(pair[1]))
    storm.has_traffic = True
    release(*(job for job in jobs if job is not one and job is not other))
    yield "the short jobs ended", lambda: not storm.to_start and len(storm.running) == 2
    storm.users[0].run("pinctl", "status")  # the daemon may have been killed
    yield "two stacked jobs moved apart", lambda: are_apart(storm, one, other)
    yield "the locks followed the moves", lambda: locks_match(one, other)
    storm.counts["events", "stacked jobs moved apart"] += 1
    release(one, other)


def lending(storm: Round) -> Scene:
    lender = hold(storm, 1, "waits, and may move", OMP_NUM_THREADS=str(THREADS))
    lender.is_elastic = True
    yield "a job with a guessed width started", partial(runs, lender)
    storm.has_traffic = True
    borrower = hold(storm, CORES - 1, "waits, and stays")
    yield "idle cores were lent", partial(runs, borrower)
    yield "the lender heard of it", lambda: has_width(storm, lender, lambda width: width == 1)
    use_threads(lender)
    yield "lent cores came back", lambda: has_width(storm, lender, lambda width: width >= THREADS)
    storm.counts["events", "cores were lent and came back"] += 1
    release(lender, borrower)


def growth(storm: Round) -> Scene:
    job = hold(storm, 1, "waits, and may move")
    yield "a job with the default width started", partial(runs, job)
    storm.has_traffic = True
    use_threads(job)
    yield "a rank with busy threads grew", lambda: has_width(storm, job, lambda width: width > 1)
    wide = hold(storm, CORES - 1, "waits, and stays")
    yield "a rank gave back what it grew into", partial(runs, wide)
    yield "the rank heard of it", lambda: not cpus_of(job) & cpus_of(wide)
    storm.counts["events", "a rank grew and gave the cores back"] += 1
    release(job, wide)


def stopped_waiters(storm: Round) -> Scene:
    for how in STOPS:
        holder = hold(storm, CORES, "default")
        yield "a job got the whole host", partial(runs, holder)
        stopped = hold(storm, CORES, "default")
        yield "a job waited", partial(stopped.has_said, WAITING)
        resume = storm.stop(stopped, how)
        yield "the waiter stopped", stopped.is_stopped
        later = hold(storm, CORES, "default")
        yield "a later job waited", partial(later.has_said, WAITING)
        storm.has_traffic = True
        release(holder)
        yield f"a waiter was passed over after {how}", partial(runs, later)
        resume()
        release(later)
        yield "a waiter that was continued started", partial(runs, stopped)
        storm.counts["events", "a stopped waiter was passed over"] += 1
        release(stopped)


def long_stall(storm: Round) -> Scene:
    user = storm.users[0]
    holder = hold(storm, CORES, "waits, and may move")
    yield "a job got the whole host", partial(runs, holder)
    waiters = [
        hold(storm, 2, "default", STORM_CORES="loose"),
        hold(storm, 2, "waits, and stays", "--gpus-per-rank 1", STORM_GPUS="1"),
    ]
    yield "two jobs waited", lambda: all(each.has_said(WAITING) for each in waiters)
    yield "the daemon was stopped", partial(storm.stall, user)
    late = hold(storm, 1, "default", STORM_CORES="none")
    late.is_elastic = True
    late.may_say += ["running unpinned", "pind has answered"]
    yield "a launch gave up on the daemon", late.is_seated
    storm.after(2, partial(storm.end_stall, user))  # the waiters began to ask a little later
    yield "the daemon was continued", lambda: not user.stalled
    storm.has_traffic = True
    release(holder)
    yield "the waiters started", lambda: all(map(runs, waiters))
    yield "a launch during the stall was claimed", lambda: runs(late) and entry_of(storm, late)
    storm.counts["events", "waiters outlasted a stalled daemon"] += 1
    release(late, *waiters)


MIXED = {"waits, and stays": 3, "waits, and may move": 2, "shares": 4, "as mpirun": 1}
CALM = {"waits, and stays": 6, "waits, and may move": 3, "shares": 1}

ROUNDS: dict[str, tuple[Traffic, Callable[[Round], Scene]]] = {
    "stall": (Traffic(CALM, widest=6), long_stall),
    "lending": (Traffic(CALM, widest=6), lending),
    "growth": (Traffic(CALM, widest=4), growth),
    "moves": (Traffic(MIXED, widest=4, users=2), moves),
    "users": (Traffic({"waits": 1}, widest=6, users=2), no_scene),
    "stops": (Traffic({"default": 1}), stopped_waiters),
    "sharing": (Traffic(MIXED), no_scene),
    "kills": (Traffic({"default": 1}), no_scene),
}
