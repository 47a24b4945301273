"""Runs each case of the table under a library's own launcher and under Pin, and compares them."""

import argparse
import os
import re
import sys
from dataclasses import dataclass, field
from multiprocessing import Pool

from facts import DEBIAN, HERE, MPI_ROOT, ROOT, Facts, observe
from table import LIBRARIES, Case, Difference, read_table

MANUAL = ROOT / "man/pin-differences.7"
ABSENT = "absent"

# The own launchers lose output or a status now and then, so they get further tries. Pin gets none.
OWN_TRIES = 3

EVERYWHERE, CASES = read_table(HERE / "cases")


@dataclass
class Verdict:
    faults: list[str] = field(default_factory=list)
    seen: set[Difference] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


def shorten(text: str) -> str:
    return (
        repr(text) if len(text) < 600 else f"{text[:300]!r}...{text[-200:]!r} ({len(text)} bytes)"
    )


def compare(case: Case, library: str, own: Facts, pin: Facts) -> Verdict:
    verdict = Verdict()
    listed = [each for each in case.differences + EVERYWHERE if library in each.libraries]
    for fact in sorted(own | pin):
        theirs, ours = own.get(fact, ABSENT), pin.get(fact, ABSENT)
        if theirs == ours:
            continue
        name = "explanation" if fact == "messages" and pin["status"] != "0" else fact
        covering = [each for each in listed if each.covers(name, theirs, ours)]
        verdict.seen.update(covering)
        if not covering:
            verdict.faults.append(f"{name}: own {shorten(theirs)}, Pin {shorten(ours)}")
    for each in listed:
        if each.certain and each in case.differences and each not in verdict.seen:
            verdict.faults.append(f"'{each.name}' is listed for {each.fact}, but did not occur")
    return verdict


def unmet(case: Case, pin: Facts) -> list[str]:
    """Without this, a line that fails alike under both launchers would pass."""
    if not case.expected:
        return ["the case does not say what it gives"]
    return [
        f"{fact}: Pin {shorten(pin.get(fact, ABSENT))}, which is not {pattern}"
        for fact, pattern in ({"status": "0"} | dict(case.expected)).items()
        if not re.fullmatch(pattern, pin.get(fact, ABSENT), re.DOTALL)
    ]


def judge(job: tuple[Case, str]) -> Verdict:
    case, library = job
    pin = observe(case.lines[library], library, under_pin=True)
    notes: list[str] = []
    for _ in range(OWN_TRIES):
        own = observe(case.lines[library], library, under_pin=False)
        verdict = compare(case, library, own, pin)
        if not verdict.faults:
            verdict.notes = notes
            break
        notes += [f"an earlier try had {fault}" for fault in verdict.faults]
    verdict.faults += unmet(case, pin)
    return verdict


def report(number: int, title: str, verdicts: dict[str, Verdict]) -> bool:
    passed = not any(verdict.faults for verdict in verdicts.values())
    print("ok" if passed else "not ok", number, title)
    for source, verdict in verdicts.items():
        for text in verdict.faults + verdict.notes:
            print(f"# {source}: {text}")
    sys.stdout.flush()
    return passed


def check_manual(seen: set[Difference], complete: bool) -> Verdict:
    entries = re.findall(r'(?:^\.\\" difference: (.+)\n)?^\.It (.+)', MANUAL.read_text(), re.M)
    explained = [name or heading for name, heading in entries]
    listed = {each.name for each in EVERYWHERE + [d for case in CASES for d in case.differences]}
    wrong = {
        "is not explained": listed - set(explained),
        "is explained twice": {name for name in explained if explained.count(name) > 1},
        "is in no case": set(explained) - listed,
    }
    if complete:
        wrong["never occurred"] = listed - {each.name for each in seen}
        wrong["lists too much"] = {d.name for d in EVERYWHERE if d.certain and d not in seen}
    return Verdict([f"'{name}' {fault}" for fault, names in wrong.items() for name in names])


def main() -> int:
    installed = LIBRARIES if MPI_ROOT else list(DEBIAN)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only cases whose title matches")
    parser.add_argument("-l", "--library", action="append", choices=installed)
    parser.add_argument("-j", "--jobs", type=int, default=4 * len(os.sched_getaffinity(0)))
    options = parser.parse_args()

    libraries = options.library or installed
    chosen = [
        (case, names)
        for case in CASES
        if re.search(options.pattern, case.title)
        and (names := [name for name in libraries if name in case.lines])
    ]
    print(f"1..{len(chosen) + 1}", flush=True)
    passed = True
    seen: set[Difference] = set()
    with Pool(options.jobs) as pool:
        results = pool.imap(judge, [(case, name) for case, names in chosen for name in names])
        for number, (case, names) in enumerate(chosen, 1):
            verdicts = {name: next(results) for name in names}
            seen = seen.union(*(verdict.seen for verdict in verdicts.values()))
            passed &= report(number, f"{case.title} ({' '.join(names)})", verdicts)

    manual = check_manual(seen, complete=libraries == LIBRARIES and not options.pattern)
    title = "the manual explains just the listed differences, and each of them occurs"
    passed &= report(len(chosen) + 1, title, {MANUAL.name: manual})
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
