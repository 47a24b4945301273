"""The storm's check of the history: it has each job once at most, and each detached one once."""

import json
import signal
from collections import Counter

from storm_host import Fault, Json, User
from storm_launch import Launch


def check_job(launch: Launch, job: Json) -> None:
    """A head may be killed after it has written its last record."""
    if launch.status == -signal.SIGKILL:
        return
    if job["status"] != launch.status or job["cause"] in ("killed", "rebooted", "lost"):
        raise Fault(f"the history is wrong about {launch}, which gave {launch.status}: {job}")
    if job["cause"] == "cancelled" and "cancel" not in launch.fate:
        raise Fault(f"nobody cancelled {launch}: {job}")


def check_history(user: User, detached: list[Launch]) -> None:
    jobs = json.loads(user.run("pinctl", "history", "--json"))["jobs"]
    if twice := [key for key, count in Counter(job["key"] for job in jobs).items() if count > 1]:
        raise Fault(f"the history has jobs twice: {twice}")
    for launch in detached:
        found = [job for job in jobs if job["name"] == launch.name and job["detached"]]
        if len(found) != 1 or found[0]["job"] != launch.job:
            raise Fault(f"{launch.job} is not in the history exactly once: {launch}, {found}")
        check_job(launch, found[0])
