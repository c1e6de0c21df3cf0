"""Runs the corpus on Cordon and on Linux, and keeps a small program for each way they differ."""

import re
import signal
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from .finding import MEDDLING, RESULT, TASK
from .target import ROOT, Refusal, Target
from .terminal import say

CORDON = ROOT / "build/cordon"
ALIKE, DIFFERS, SENTRY_DIED, CUT_SHORT, OWN_FAILURE = 0, 1, 2, 124, 125
VERDICT = re.compile(
    r"^# The first difference is at line (\d+): (.*)\n#   Cordon: (.*)\n#   Linux:  (.*)$",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Difference:
    call: str
    on_cordon: str
    on_linux: str
    line: int | None = None

    @property
    def kind(self) -> tuple[str, str, str]:
        """Without the numbers and the text, which differ from one program to the next."""

        def general(result: str) -> str:
            return re.sub(
                r"-?\b(0x[0-9a-f]+|\d+)\b", "N", re.sub(r'(\.\.\.|["\[]).*', "TEXT", result)
            )

        return self.call, general(self.on_cordon), general(self.on_linux)


class Skip(Enum):
    """Why a program says nothing about Cordon."""

    BAD_LINE = "with a bad line"
    CUT_SHORT_ON_LINUX = "cut short on Linux"


@dataclass
class Group:
    difference: Difference
    lines: list[str]
    first_seen: str
    count: int = 1


def first_difference(lines: list[str]) -> Difference | Skip | None:
    """None only if both sides ran the program to its end, and answered alike."""
    with tempfile.NamedTemporaryFile("w", suffix=".prog", encoding="latin-1") as file:
        file.write("".join(line + "\n" for line in lines))
        file.flush()
        command = [str(CORDON), "replay", "--compare", file.name]
        done = subprocess.run(command, capture_output=True, encoding="latin-1", check=False)
    last_words = done.stderr.strip().rpartition("\n")[2]
    cause = re.sub(r"^cordon: | at line \d+| before the first call", "", last_words)
    if done.returncode == ALIKE:
        return None
    if done.returncode == OWN_FAILURE:
        if file.name not in last_words:
            raise Refusal(last_words)
        return Skip.BAD_LINE
    if done.returncode == CUT_SHORT:
        if cause.startswith("on Linux, "):
            return Skip.CUT_SHORT_ON_LINUX
        return Difference("replay", cause, "not compared")
    if done.returncode == SENTRY_DIED:
        return Difference("sentry", cause, "survives")
    if done.returncode == DIFFERS and (found := VERDICT.search(done.stdout)):
        return Difference(found[2], found[3], found[4], int(found[1]))
    if done.returncode < 0:
        ending = f"died of a signal ({signal.strsignal(-done.returncode)})"
    else:
        ending = f"exited with the unexpected status {done.returncode}"
    return Difference("cordon", ending, "not compared")


def shrink(group: Group) -> None:
    """Takes away lines and their parts, for as long as the first difference is of the same kind."""

    def attempt(lines: list[str]) -> bool:
        difference = first_difference(lines) if lines and lines != group.lines else None
        if not isinstance(difference, Difference) or difference.kind != group.difference.kind:
            return False
        group.lines, group.difference = lines, difference
        return True

    if "did not end within" in group.difference.on_cordon:
        return  # Each attempt would take the whole time limit.
    if line := group.difference.line:
        attempt(group.lines[:line])
        attempt(needed_by_last(group.lines))
    # From the end, since a line cannot go while a later one uses its variables.
    for size in (8, 1):
        for end in range(len(group.lines), 0, -size):
            attempt(group.lines[: max(end - size, 0)] + group.lines[end:])
    attempt([MEDDLING.sub("", line) for line in group.lines])
    if attempt([TASK.sub("", line) for line in group.lines]):
        attempt(needed_by_last(group.lines))
    attempt([*group.lines[:-1], RESULT.sub(r"\1", group.lines[-1])])


def needed_by_last(lines: list[str]) -> list[str]:
    """The last line, and those that set its variables. That is often all that it takes."""
    kept = lines[-1:]
    for line in reversed(lines[:-1]):
        used = set(re.findall(r"\w+", " ".join(kept)))
        if used & {one or other for one, other in re.findall(r"(\w+) = |>(\w+)", line)}:
            kept.insert(0, line)
    return kept


def survey(programs: list[Path], seconds: int, jobs: int) -> list[Group]:
    start = time.monotonic()

    def examine(path: Path) -> tuple[list[str], Difference | Skip | None, float] | None:
        if time.monotonic() - start > seconds:
            return None
        lines = path.read_text(encoding="latin-1").rstrip("\n").split("\n")
        return lines, first_difference(lines), time.monotonic() - start

    groups: dict[tuple[str, str, str], Group] = {}
    skipped: Counter[Skip] = Counter()
    count = 0
    pool = ThreadPoolExecutor(jobs)
    try:
        for lines, difference, elapsed in filter(None, pool.map(examine, programs)):
            count += 1
            if isinstance(difference, Skip):
                skipped[difference] += 1
            elif difference and difference.kind in groups:
                groups[difference.kind].count += 1
            elif difference:
                seen = f"after {elapsed:.1f} s, in program {count}"
                groups[difference.kind] = Group(difference, lines, seen)
                say(f"{difference.call}: a new difference, {seen}")
    except KeyboardInterrupt:
        say("Stopped.")
    finally:
        pool.shutdown(cancel_futures=True)
    ran = count - skipped.total()
    say(f"{ran} of {len(programs)} programs ran. Kinds of first difference: {len(groups)}.")
    reasons = ", ".join(f"{skipped[skip]} {skip.value}" for skip in Skip)
    say(f"Skipped: {len(programs) - ran} ({reasons}, {len(programs) - count} not reached).")
    return list(groups.values())


def write(group: Group, directory: Path) -> None:
    difference = group.difference
    name = re.sub(r"\W+", "-", " ".join(difference.kind)).strip("-")[:120]
    text = (
        f"# {difference.call}, at line {(difference.line or len(group.lines)) + 4}\n"
        f"#   Cordon: {difference.on_cordon}\n"
        f"#   Linux:  {difference.on_linux}\n"
        f"# First seen {group.first_seen}. Programs that have it: {group.count}.\n"
    ) + "".join(line + "\n" for line in group.lines)
    path = directory / f"{name}.prog"
    path.write_text(text, encoding="latin-1")
    say(f"\n==== {path}\n{text.rstrip()}")


def compare(target: Target, seconds: int, jobs: int) -> bool:
    """Whether Cordon answered as Linux does. Shrinking comes on top of `seconds`."""
    if not target.takes_programs:
        raise Refusal("--compare is for the syscalls target")
    programs = sorted(target.corpus.iterdir())
    if not programs:
        raise Refusal(f"{target.corpus} is empty; fuzz first")
    say(f"Comparing Cordon with Linux on the programs in {target.corpus}. Ctrl-C stops.")
    groups = survey(programs, seconds, jobs)
    directory = target.work / "differences"
    directory.mkdir(exist_ok=True)
    for group in sorted(groups, key=lambda group: -group.count):
        shrink(group)
        write(group, directory)
    return not groups
