"""Stands in for the module that OpenPBS gives to hooks. The event is read from HOOK_ variables."""

import os
import sys
from types import SimpleNamespace

EXECJOB_BEGIN = "begin"
EXECJOB_LAUNCH = "launch"
EXECJOB_ATTACH = "attach"
EXECJOB_END = "end"
EXECJOB_ABORT = "abort"
LOG_WARNING = "warning"

pbs_conf = {"PBS_HOME": os.environ["HOOK_HOME"], "PBS_EXEC": os.environ["HOOK_HOME"]}


def get_local_nodename() -> str:
    return os.uname().nodename


def logmsg(level: str, message: str) -> None:
    print(level, message, file=sys.stderr)


def _chunk(text: str) -> SimpleNamespace:
    """Reads "(n1:ncpus=2:mem=1gb)"."""
    name, *resources = text.strip("()").split(":")
    given = dict(each.split("=") for each in resources)
    return SimpleNamespace(vnode_name=name, chunk_resources={"ncpus": None, **given})


def event() -> SimpleNamespace:
    chunks = [_chunk(each) for each in os.environ["HOOK_VNODES"].split("+")]
    return SimpleNamespace(
        type=os.environ["HOOK_EVENT"],
        pid=int(os.getenv("HOOK_PID", "0")),
        job=SimpleNamespace(
            id=os.environ["HOOK_JOB"],
            euser="root",
            exec_vnode=SimpleNamespace(chunks=chunks),
            Resource_List={"place": os.getenv("HOOK_PLACE")},
        ),
        accept=sys.exit,
    )
