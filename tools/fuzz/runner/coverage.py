"""What the corpus reaches, by file and by syscall."""

import json
import subprocess
from collections import Counter
from pathlib import Path

from .target import BINARIES, ROOT, Refusal, Target
from .terminal import say


def row(name: str, covered: int, total: int) -> str:
    return f"{name:56} {covered:6} of {total:6} lines  {100 * covered / max(total, 1):5.1f}%"


def by_file(llvm_arguments: list[str | Path]) -> list[str]:
    """A row for the whole, then for each directory, and then for each file."""
    exported = subprocess.check_output(["llvm-cov", "export", "-summary-only", *llvm_arguments])
    covered: Counter[str] = Counter()
    total: Counter[str] = Counter()
    for file in json.loads(exported)["data"][0]["files"]:
        path = Path(file["filename"]).resolve().relative_to(ROOT)
        for name in ("all", f"{path.parent}/", str(path)):
            covered[name] += file["summary"]["lines"]["covered"]
            total[name] += file["summary"]["lines"]["count"]
    order = sorted(total, key=lambda name: (name != "all", not name.endswith("/"), name))
    return [row(name, covered[name], total[name]) for name in order]


def by_syscall(tally: Path) -> tuple[str, list[str]]:
    rows = tally.read_text().splitlines()
    missed = [name for name, calls, *_ in map(str.split, rows) if calls == "0"]
    summary = f"{len(rows) - len(missed)} of {len(rows)} implemented syscalls were called"
    heading = f"{'syscall':24} {'calls':>8} {'successes':>9}  errors"
    return summary + ("; not " + ", ".join(missed) if missed else ""), ["", heading, *rows]


def report(target: Target) -> None:
    raw, merged, tally = (target.work / name for name in ("raw.profile", "profile", "tally"))
    # The tally's memory would look like a leak, and have an input run and counted again.
    options = ("-runs=0", "-detect_leaks=0", target.corpus)
    passed, output = target.run(*options, LLVM_PROFILE_FILE=str(raw), CORDON_FUZZ_TALLY=str(tally))
    if not passed:
        raise Refusal(f"an input of the corpus fails, so there is no report:\n{output}")
    subprocess.run(["llvm-profdata", "merge", "-sparse", raw, "-o", merged], check=True)
    raw.unlink()

    sources = target.setting("sources")
    arguments: list[str | Path] = [target.binary, f"-instr-profile={merged}"]
    # The compiler cache makes the compiler's paths relative.
    arguments.append(f"-path-equivalence={BINARIES}/../..,{ROOT}")
    arguments += [ROOT / source for source in sources]
    lines = by_file(arguments)
    say(f"{', '.join(sources)}: {' '.join(lines[0].split()[1:])}")
    if target.takes_programs:
        summary, table = by_syscall(tally)
        say(summary)
        lines += table
    text = target.work / "coverage.txt"
    text.write_text("\n".join(lines) + "\n")
    pages = target.work / "coverage"
    subprocess.run(["llvm-cov", "show", "-format=html", f"-o={pages}", *arguments], check=True)
    say(f"The report is {text}, and line by line {pages}/index.html")
