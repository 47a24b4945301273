"""Gives each OpenPBS job cores of its own on this host. See pin-batch(7)."""

import json
import os
import subprocess
from typing import Any

import pbs  # type: ignore[import-not-found, unused-ignore]

PINCTL = "@PREFIX@/bin/pinctl"
TIMEOUT = 12  # seconds: more than pinctl allows itself, and less than the hook's alarm
SERVER_TIMEOUT = 5


def host_of(vnode: str) -> str:
    """A host may be split into vnodes such as n1[0]."""
    return vnode.partition("[")[0].lower()


def setting(name: str) -> str:
    return getattr(pbs, "pbs_conf", {}).get(name) or os.getenv(name) or ""


def ncpus_here() -> "dict[str, int]":
    """What the job asked of each of this host's vnodes."""
    here = host_of(pbs.get_local_nodename())
    ncpus: dict[str, int] = {}
    for chunk in pbs.event().job.exec_vnode.chunks:
        name, resources = chunk.vnode_name, chunk.chunk_resources
        if host_of(name) == here and "ncpus" in resources:
            ncpus[name] = ncpus.get(name, 0) + int(resources["ncpus"] or 0)
    return ncpus


def ask_server(vnodes: "list[str]") -> "dict[str, Any]":
    """The vnodes' attributes, if they come in time. pbs.server() would wait without a limit."""
    pbsnodes = (setting("PBS_EXEC") or "/opt/pbs") + "/bin/pbsnodes"
    try:
        listing = subprocess.check_output(
            [pbsnodes, "-F", "json", "-v", *vnodes],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=SERVER_TIMEOUT,
        )
        return dict(json.loads(listing)["nodes"])
    except (OSError, subprocess.SubprocessError, ValueError, KeyError):
        return {}


def exclusivity(sharing: str) -> str:
    """Gives "exclhost", "excl" or "", from a vnode's sharing attribute and the job's request."""
    resources = getattr(pbs.event().job, "Resource_List", {})
    place = str(resources["place"]).split(":") if "place" in resources else []
    asked = [word for word in place if word in ("exclhost", "excl", "shared")]
    rule, _, kind = sharing.partition("_")
    if rule == "ignore":
        return ""
    if rule == "force":
        return "exclhost" if "exclhost" in asked else kind
    chosen = asked[0] if asked else kind
    return "" if chosen == "shared" else chosen


def size_options() -> "list[str]":
    ncpus = ncpus_here()
    begins = pbs.event().type == pbs.EXECJOB_BEGIN  # the others keep what that has reserved
    vnodes = ask_server(list(ncpus)) if ncpus and begins else {}
    options = []
    for name in ncpus:
        vnode = vnodes.get(name, {})
        kind = exclusivity(vnode.get("sharing", ""))
        if kind == "exclhost" or (kind and "[" not in name):
            options = ["--exclusive"]
        elif kind:
            ncpus[name] = int(vnode.get("resources_available", {}).get("ncpus", ncpus[name]))
    return [*options, "--slots", str(sum(ncpus.values()))]


def run_pinctl() -> str:
    event = pbs.event()
    job = event.job
    if event.type in (pbs.EXECJOB_END, pbs.EXECJOB_ABORT):
        words = ["end", "--", job.id]
    else:
        words = ["begin", *size_options()]
        # In any other event the parent is pbs_mom itself.
        if event.type == pbs.EXECJOB_LAUNCH:
            words += ["--pid", os.getppid()]
        elif event.type == pbs.EXECJOB_ATTACH:
            words += ["--pid", event.pid, "--attached"]
        words += ["--", job.id, job.euser]

    return subprocess.run(
        [PINCTL, "hook", "openpbs", *map(str, words)],
        env={**os.environ, "PBS_HOME": setting("PBS_MOM_HOME") or setting("PBS_HOME")},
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
