"""Calls a function on a machine of its own, as far as namespaces can make one.

It has its own processes, /tmp, /dev/shm, /run and host name, and no network but loopback. So all
runs see the same paths, whatever is found there was left by the run, and nothing outlives it.
"""

import ctypes
import fcntl
import json
import os
import signal
import socket
import struct
import traceback
from collections.abc import Callable
from pathlib import Path

MOUNTS, UTS, IPC, USERS, PIDS, NETWORK = 1 << 17, 1 << 26, 1 << 27, 1 << 28, 1 << 29, 1 << 30
MS_BIND, MS_REC, MS_PRIVATE = 1 << 12, 1 << 14, 1 << 18
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
PR_SET_PDEATHSIG = 1

# bin/ssh pretends to log in to a and b.
HOSTS = "127.0.0.1 localhost node\n192.0.2.1 a\n192.0.2.2 b\n"

libc = ctypes.CDLL(None, use_errno=True)


def check(result: int, action: str) -> None:
    if result != 0:
        raise OSError(f"cannot {action}: {os.strerror(ctypes.get_errno())}")


def mount(source: str, target: str, kind: str = "", flags: int = 0) -> None:
    words = [word.encode() for word in (source, target, kind)]
    check(libc.mount(*words, ctypes.c_ulong(flags), None), f"mount {target}")


def enter_namespaces() -> None:
    user, group = os.geteuid(), os.getegid()
    kinds = MOUNTS | UTS | IPC | PIDS | NETWORK | (USERS if user else 0)
    check(libc.unshare(kinds), "make namespaces, which takes root or user namespaces")
    if user:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"0 {user} 1")
        Path("/proc/self/gid_map").write_text(f"0 {group} 1")


def set_up(visible: list[Path]) -> None:
    mount("", "/", flags=MS_REC | MS_PRIVATE)
    mount("proc", "/proc", "proc")
    held = {folder: os.open(folder, os.O_PATH) for folder in visible}
    for name in ("/tmp", "/dev/shm", "/run"):
        mount("tmpfs", name, "tmpfs")
    for folder, descriptor in held.items():
        if not folder.exists():
            folder.mkdir(parents=True)
            mount(f"/proc/self/fd/{descriptor}", str(folder), flags=MS_BIND | MS_REC)

    Path("/run/hosts").write_text(HOSTS)
    mount("/run/hosts", "/etc/hosts", flags=MS_BIND)
    socket.sethostname("node")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def in_child(function: Callable[[], dict[str, str]]) -> dict[str, str]:
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            with os.fdopen(writer, "w") as pipe:
                json.dump(function(), pipe)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    if not answer:
        raise ChildProcessError("the sandbox failed")
    return dict(json.loads(answer))


def call(function: Callable[[], dict[str, str]], visible: list[Path]) -> dict[str, str]:
    """It runs as process 1. The visible folders stay, even if they lie under /tmp."""

    def as_init() -> dict[str, str]:
        set_up(visible)
        return function()

    def as_parent() -> dict[str, str]:
        enter_namespaces()
        return in_child(as_init)

    return in_child(as_parent)
