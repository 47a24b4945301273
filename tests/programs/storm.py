#!/usr/bin/python3 -B
"""The storm: launches contend for pretend hosts, while they and pind are killed and stopped.

pin-reliability(7) says what counts as a fault. The seed fixes the launches and their fates; the
scheduler adds chance of its own.
"""

import argparse
import math
import os
import signal
import sys
import time
from collections import Counter
from multiprocessing import Pipe, Process
from multiprocessing.connection import Connection, wait

from storm_host import Fault, host
from storm_round import Round
from storm_scenes import ROUNDS

ROUND = 250  # launches on one host, after which leaks are looked for
HOSTS_A_CPU = 4  # a host's launches mostly wait for each other
ENDINGS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP

Counts = Counter[tuple[str, str]]


def leave(number: int, _frame: object) -> None:
    """Only once, so that a second signal does not interrupt the clearing away."""
    for each in ENDINGS:
        signal.signal(each, signal.SIG_IGN)
    sys.exit(128 + number)


def play_round(options: argparse.Namespace, number: int, results: Connection) -> None:
    name = options.kinds[number % len(options.kinds)]
    traffic, scene = ROUNDS[name]
    launches = len(range(number, options.launches, options.rounds))
    try:
        with host() as users:
            storm = Round(f"{options.seed} {number}", traffic, launches, users, options.patience)
            storm.play(scene(storm))
        results.send(storm.counts)
    except Fault as fault:
        results.send(Fault(f"in round {number} ({name}): {fault}"))


def play_rounds(options: argparse.Namespace, counts: Counts) -> None:
    """Each in a process of its own, which inherits that round's orphans."""
    numbers = list(reversed(range(options.rounds)))
    playing: dict[Connection, Process] = {}
    try:
        while numbers or playing:
            while numbers and len(playing) < options.hosts:
                reader, writer = Pipe(duplex=False)
                playing[reader] = Process(target=play_round, args=(options, numbers.pop(), writer))
                playing[reader].start()
                writer.close()
            ready = wait(list(playing))
            reader = next(each for each in playing if each in ready)
            if isinstance(result := reader.recv(), Fault):
                raise result
            counts.update(+result)
            playing.pop(reader).join()
    finally:
        for process in playing.values():
            process.terminate()


def print_counts(counts: Counts) -> None:
    for title in "launches", "kills", "stops", "events", "checks":
        rows = sorted((name, count) for (group, name), count in counts.items() if group == title)
        print(f"{sum(count for _, count in rows):6} {title}")
        for name, count in rows:
            print(f"{count:12} {name}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", help=f"of rounds: {', '.join(ROUNDS)}; by default all")
    parser.add_argument("--launches", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    hosts = HOSTS_A_CPU * len(os.sched_getaffinity(0))
    parser.add_argument("--hosts", type=int, default=min(hosts, 32), help="at a time")
    parser.add_argument("--patience", type=float, default=40, help="seconds in which nothing ends")
    options = parser.parse_args()
    if unknown := set(options.kinds) - set(ROUNDS):
        parser.error(f"there is no round {unknown.pop()!r}; choose from {', '.join(ROUNDS)}")
    options.kinds = options.kinds or list(ROUNDS)
    options.rounds = max(math.ceil(options.launches / ROUND), len(options.kinds))
    return options


def main() -> int:
    options, began = parse_arguments(), time.monotonic()
    counts: Counts = Counter()
    for number in ENDINGS:
        signal.signal(number, leave)
    try:
        play_rounds(options, counts)
    except Fault as fault:
        print(f"storm: {fault}", file=sys.stderr)
        return 1
    finally:
        print_counts(counts)
    print(f"No fault with seed {options.seed}, in {time.monotonic() - began:.0f} s.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
