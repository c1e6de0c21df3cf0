"""Makes a failing input small, and shows it."""

import re
import subprocess
import tempfile
from pathlib import Path

from .target import BINARIES, Refusal, Target
from .terminal import say

# The first of these that a report has says what kind of failure it is.
SIGNATURES = [
    re.compile(r"internal error at (.*)"),
    re.compile(r"(\S+): runtime error"),
    re.compile(r"SUMMARY: \w+: \d+ byte\(s\) (leaked)"),
    re.compile(r"SUMMARY: \w+: (\S+)"),
]
MEDDLING = re.compile(r"\s+(pause \d+( for \d+)?|fail \d+)(?=[^\")]*$)")
NOISE = re.compile(
    r"^(INFO:|Running:|MS: |0x\w\w?,|\*\*\*|Dictionary:)|: Running \d+ inputs|\\012$"
    r"|^ +#\d+ .*(/include/c\+\+/|fuzzer::|__libc_start)"
)
SHORT_TIMEOUT = "-timeout=2"
TASK = re.compile(r"^\s*\w+:\s*")
RESULT = re.compile(r"^(\s*(?:\w+:\s*)?)\w+\s*=\s*")


def signature(report: str) -> str | None:
    return next((found[1] for pattern in SIGNATURES if (found := pattern.search(report))), None)


def shrink_program(target: Target, source: Path, wanted: str | None, scratch: Path) -> bytes:
    """Takes away lines and their parts, for as long as the failure stays the same."""
    lines = source.read_text(errors="replace").splitlines()

    def attempt(candidate: list[str]) -> bool:
        if candidate == lines:
            return False
        scratch.write_text("".join(line + "\n" for line in candidate))
        passed, report = target.run(
            SHORT_TIMEOUT, scratch, CORDON_FUZZ_SHOW="1", ASAN_SYMBOLIZER_PATH=""
        )
        if passed or signature(report) != wanted:
            return False
        lines[:] = candidate
        return True

    # From the end, since a line cannot go while a later one uses its variables.
    for size in (8, 1, 1):
        for end in range(len(lines), 0, -size):
            attempt(lines[: max(end - size, 0)] + lines[end:])
        for index in range(len(lines) if size == 1 else 0):
            for pattern, rest in ((MEDDLING, ""), (TASK, ""), (RESULT, r"\1")):
                attempt([*lines[:index], pattern.sub(rest, lines[index]), *lines[index + 1 :]])
    return "".join(line + "\n" for line in lines).encode()


def shrink_bytes(target: Target, source: Path, wanted: str | None, scratch: Path) -> bytes:
    target.run("-minimize_crash=1", "-max_total_time=10", f"-exact_artifact_path={scratch}", source)
    is_same = scratch.exists() and signature(target.run(scratch)[1]) == wanted
    return (scratch if is_same else source).read_bytes()


def readable(report: str) -> str:
    """Without libFuzzer's chatter, the standard library's frames, and the checkout's path."""
    report = re.sub(r"(/\S*/build/sanitize/)?\.\./\.\./| \(BuildId: \w+\)", "", report)
    report = re.sub(r"(?m)^( +#\d+) 0x\w+ in ", r"\1 ", report).replace("cordon::", "")
    return "\n".join(line for line in report.splitlines() if not NOISE.search(line)).strip()


def dump(contents: bytes) -> str:
    if re.fullmatch(rb"[ -~\n\t]+", contents):
        return contents.decode()
    rows = []
    for offset in range(0, len(contents), 16):
        row = contents[offset : offset + 16]
        text = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in row)
        rows.append(f"{offset:06x}  {row.hex(' '):47}  {text}")
    return "\n".join(rows)


def write_reproducer(program: Path) -> Path:
    reproducer = program.with_suffix(".c")
    reproducer.write_bytes(subprocess.check_output([BINARIES / "fuzz-print-c", program]))
    return reproducer


def examine(target: Target, source: Path) -> bool:
    """Runs one input. If it fails, says all that there is to say, and gives False."""
    passed, report = target.run("-timeout=10", source, CORDON_FUZZ_SHOW="1")
    if mistake := re.search(r"^cordon: (line \d+: .*)", report, re.MULTILINE):
        raise Refusal(f"{source}, {mistake[1]}")
    if passed:
        say(readable(report))
        return True
    say(f"{source} fails. Making it smaller.")
    small = target.findings / (
        source.stem[:16] + (".min.prog" if target.takes_programs else ".min")
    )
    shrink = shrink_program if target.takes_programs else shrink_bytes
    with tempfile.TemporaryDirectory() as directory:
        small.write_bytes(shrink(target, source, signature(report), Path(directory) / "input"))
    report = target.run("-timeout=10", small, CORDON_FUZZ_SHOW="1")[1]
    whole_report = small.with_name(small.name + ".txt")
    whole_report.write_text(report)

    if target.takes_programs:
        reproducer = write_reproducer(small)
        say(f"\n==== {reproducer}\n{reproducer.read_text()}")
    say(f"==== {whole_report}\n{readable(report)}\n\n==== {small}")
    say(small.read_text() if target.takes_programs else dump(small.read_bytes()))
    return False
