"""Gives each OpenPBS job cores of its own on this host. See pin-batch(7)."""

import os
import subprocess

import pbs  # type: ignore[import-not-found, unused-ignore]

PINCTL = "@PREFIX@/bin/pinctl"
TIMEOUT = 12  # seconds: more than pinctl allows itself, and less than the hook's alarm


def host_of(vnode: str) -> str:
    """A host may be split into vnodes such as n1[0]."""
    return vnode.partition("[")[0].lower()


def slots_here() -> int:
    chunks = pbs.event().job.exec_vnode.chunks
    here = host_of(pbs.get_local_nodename())
    mine = (chunk.chunk_resources for chunk in chunks if host_of(chunk.vnode_name) == here)
    return sum(int(each["ncpus"] or 0) for each in mine if "ncpus" in each)


def run_pinctl() -> str:
    event = pbs.event()
    job = event.job
    if event.type in (pbs.EXECJOB_END, pbs.EXECJOB_ABORT):
        words = ["end", "--", job.id]
    else:
        words = ["begin", "--slots", slots_here()]
        # In any other event the parent is pbs_mom itself.
        if event.type == pbs.EXECJOB_LAUNCH:
            words += ["--pid", os.getppid()]
        elif event.type == pbs.EXECJOB_ATTACH:
            words += ["--pid", event.pid, "--attached"]
        words += ["--", job.id, job.euser]

    conf = getattr(pbs, "pbs_conf", {})
    home = conf.get("PBS_MOM_HOME") or conf.get("PBS_HOME") or os.getenv("PBS_HOME")
    return subprocess.run(
        [PINCTL, "hook", "openpbs", *map(str, words)],
        env={**os.environ, "PBS_HOME": home or ""},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=TIMEOUT,
    ).stdout.decode(errors="replace")


def main() -> None:
    try:
        output = run_pinctl()
    except Exception as fault:  # one that escaped would requeue or end the job
        output = f"Pin's hook failed, and the job goes on: {fault!r}"
    for line in output.splitlines():
        pbs.logmsg(pbs.LOG_WARNING, line)
    pbs.event().accept()


main()
