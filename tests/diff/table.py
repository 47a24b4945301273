"""Reads the table of cases, whose format is described at its top."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

OPEN_MPI = ["openmpi4", "openmpi5"]
MPICH = ["mpich4", "mpich5", "mvapich"]
LIBRARIES = [*OPEN_MPI, *MPICH, "intel"]
GROUPS = {"all": LIBRARIES, "openmpi": OPEN_MPI, "mpich": MPICH, "hydra": [*MPICH, "intel"]}


@dataclass(frozen=True)
class Difference:
    name: str
    libraries: frozenset[str]
    fact: str
    own: str
    pin: str
    certain: bool

    def covers(self, fact: str, own: str, pin: str) -> bool:
        pairs = [(self.fact, fact), (self.own, own), (self.pin, pin)]
        return all(re.fullmatch(pattern, text, re.DOTALL) for pattern, text in pairs)


@dataclass
class Case:
    title: str
    lines: dict[str, str] = field(default_factory=dict)
    """What each library runs."""
    expected: list[tuple[str, str]] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)


def libraries_in(words: str) -> frozenset[str]:
    names = frozenset(name for word in words.split(",") for name in GROUPS.get(word, [word]))
    if not names <= set(LIBRARIES):
        raise ValueError(f"'{words}' names no library")
    return names


def add_entry(case: Case, keyword: str, rest: str) -> None:
    if keyword.endswith("$"):
        case.lines |= dict.fromkeys(libraries_in(keyword[:-1] or "all"), rest)
    elif keyword == "gives":
        fact, pattern = shlex.split(rest)
        case.expected.append((fact, pattern))
    elif keyword in ("differs", "races"):
        name, libraries, fact, own, pin = shlex.split(re.sub(r"\|\n *", "|", rest))
        certain = keyword == "differs"
        case.differences.append(Difference(name, libraries_in(libraries), fact, own, pin, certain))
    else:
        raise ValueError(f"'{keyword}' is no keyword")


def read_table(path: Path) -> tuple[list[Difference], list[Case]]:
    """Returns the differences that any case may show, and the cases."""
    cases = [Case("")]
    for entry in re.finditer(r"^([^#\s]+) +(.*(?:\n .*)*)", path.read_text(), re.MULTILINE):
        if entry[1] == "=":
            cases.append(Case(entry[2]))
            continue
        try:
            add_entry(cases[-1], entry[1], entry[2])
        except ValueError as error:
            raise SystemExit(f"{path}: in '{cases[-1].title}': {error}") from None
    return cases[0].differences, cases[1:]
