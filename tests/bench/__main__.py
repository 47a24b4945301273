"""Measures Pin against its targets and against every other launcher that is installed.

Topics that are named replace their own results in the JSON file, and leave the others.
Exits with 1 if a run did not do its work. A missed target is only reported.
"""

import argparse
import json
import os
import platform
import signal
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import accounting
import cluster
import doctor
import ensemble
import favour
import hello
import history
import hooks
import messages
import mixed
import moves
import neighbours
import output
import picture
import pind
import placement
import report
import scale
import stacks
import startup
import sweep
import top
from harness import BUILD, CPUS, own_daemon

# A topic is a module with a function comparisons().
MODULES = (
    startup,
    hello,
    ensemble,
    sweep,
    messages,
    neighbours,
    favour,
    mixed,
    moves,
    doctor,
    stacks,
    output,
    accounting,
    history,
    pind,
    top,
    placement,
    cluster,
    scale,
    hooks,
)
TOPICS = {module.__name__: module for module in MODULES}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__, allow_abbrev=False)
    parser.add_argument("topics", nargs="*", help=f"of {', '.join(TOPICS)}; by default all")
    parser.add_argument("--rounds", type=int, help="instead of each comparison's own number")
    parser.add_argument("--json", type=Path, default=BUILD / "bench.json", help="%(default)s")
    parser.add_argument(
        "--picture", type=Path, metavar="SVG", help="measure nothing, but draw the JSON's headlines"
    )
    arguments = parser.parse_args()
    for topic in arguments.topics:
        if topic not in TOPICS:
            parser.error(f"there is no topic {topic!r}; choose from {', '.join(TOPICS)}")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def describe_machine() -> dict[str, object]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return {
        "processor": next(models, platform.machine()),
        "cpus": len(CPUS),
        "kernel": platform.release(),
        "load": round(os.getloadavg()[0], 2),
    }


def stored_results(path: Path) -> list[dict[str, Any]]:
    try:
        return list(json.loads(path.read_text())["results"])
    except FileNotFoundError:
        return []
    except (ValueError, KeyError, TypeError):
        sys.exit(f"bench: {path} holds no results of this benchmark; name another with --json")


def measure(topics: list[str], rounds: int | None, path: Path) -> list[report.Result]:
    kept = [each for each in stored_results(path) if each["topic"] not in topics] if topics else []
    machine = describe_machine()
    print("{processor}, {cpus} CPUs, Linux {kernel}, load {load}\n".format_map(machine))
    print(report.HEADING)

    results = []
    for topic in dict.fromkeys(topics or TOPICS):
        for comparison in TOPICS[topic].comparisons():
            results.append(report.evaluate(topic, comparison, rounds))
            print(report.table(results[-1]), flush=True)
        # After each topic, so that an interrupted run keeps what it has.
        document = {"version": 1, "machine": machine, "results": [*kept, *map(asdict, results)]}
        path.write_text(json.dumps(document, indent=1) + "\n")
    return results


def main() -> int:
    arguments = parse_arguments()
    if arguments.picture:
        arguments.picture.write_text(picture.draw(stored_results(arguments.json)))
        return 0

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that what it started is ended
    # pinrun gets a daemon for the real machine, and one core a rank.
    for name in "PIND_TOPOLOGY", "OMP_NUM_THREADS":
        os.environ.pop(name, None)
    with own_daemon() as variables, tempfile.TemporaryDirectory() as folder:
        os.environ.update(variables, PIN_HISTORY=folder)
        results = measure(arguments.topics, arguments.rounds, arguments.json)
    print(report.tally(results), f"Every sample is in {arguments.json}", sep="\n")
    return any(result.failed for result in results)


if __name__ == "__main__":
    sys.exit(main())
