"""The command line of tools/fuzz/run."""

import argparse
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from . import campaign, compare, coverage, finding, kept
from .target import ROOT, Refusal, Target, build, names, stop_address_randomization
from .terminal import say


def duration(text: str) -> int:
    found = re.fullmatch(r"([1-9]\d{0,4})([smh])", text)
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 90s, 30m or 8h")
    return int(found[1]) * {"s": 1, "m": 60, "h": 3600}[found[2]]


def positive(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d{0,8}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 up")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    about = {name: Target(name, ROOT).setting("about")[0] for name in names()}
    parser = argparse.ArgumentParser(
        prog="tools/fuzz/run",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        description="Builds a fuzzer, runs it, and reports a finding or else the coverage.\n"
        "Exits with 1 after a finding, and with 2 if it could not run.",
        epilog="targets:\n" + "\n".join(f"  {name:10} {text}" for name, text in about.items()),
    )
    add = parser.add_argument
    add("target", choices=about, metavar="TARGET")
    add("input", type=Path, nargs="?", metavar="INPUT", help="only run this file")
    add("--time", type=duration, default="5m", help="how long to fuzz; 5m unless told")
    add("--jobs", type=positive, default=1, help="how many fuzzers to run at once")
    add("--seed", type=positive, default=0, help="for the fuzzer's randomness")
    add("--dir", type=Path, help="for the corpus, findings and reports; build/fuzz/TARGET")
    add("--no-seeds", action="store_true", help="do not add the repository's inputs to the corpus")
    add("--no-build", action="store_true", help="use the fuzzer as it is")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--report", action="store_true", help="only report the coverage")
    instead("--keep", action="store_true", help="only pack the corpus into tests/fuzz")
    instead("--check", action="store_true", help="do as CI does: replay, and fuzz briefly")
    instead("--compare", action="store_true", help="only run the corpus on Cordon and on Linux")
    if len(sys.argv) == 1:
        parser.print_help()
        sys.exit(2)
    options = parser.parse_intermixed_args()
    if options.input and (options.report or options.keep or options.check or options.compare):
        parser.error("INPUT does not go with --report, --keep, --check or --compare")
    return options


def check(name: str) -> bool:
    target = Target(name, Path(tempfile.mkdtemp(prefix="cordon-fuzz-")))
    target.prepare(with_kept=True)
    passed = kept.check(target)
    if passed:
        shutil.rmtree(target.work)
    return passed


def carry_out(options: argparse.Namespace) -> bool:
    target = Target(options.target, (options.dir or ROOT / "build/fuzz" / options.target).resolve())
    if options.input and not options.input.is_file():
        raise Refusal(f"{options.input} is not a file")
    if options.compare:
        if not options.no_build:
            build("default", "cordon")
        target.prepare(with_kept=not options.no_seeds)
        return compare.compare(target, options.time, options.jobs)
    if not options.no_build:
        build("sanitize", target.binary.name)
    stop_address_randomization()
    if options.check:
        return check(target.name)
    target.prepare(with_kept=options.keep or not options.no_seeds)
    if options.input:
        return finding.examine(target, options.input.resolve())
    if options.keep:
        kept.keep(target)
        return True
    if not options.report:
        say(f"Fuzzing {target.name}, with the corpus in {target.corpus}. Ctrl-C stops.")
        findings = campaign.fuzz(target, options.time, options.jobs, options.seed)
        for found in findings:
            if finding.examine(target, found):
                say(f"{found} failed while fuzzing, but not alone. See {target.work}/job-*.log")
        if findings:
            return False
        say("Nothing was found.")
    coverage.report(target)
    return True


def cut_short(number: int, _frame: object) -> None:
    raise Refusal(f"cut short by {signal.Signals(number).name}")


def main() -> int:
    for number in (signal.SIGHUP, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, cut_short)
    try:
        return 0 if carry_out(parse_arguments()) else 1
    except (Refusal, OSError, subprocess.CalledProcessError) as reason:
        print(f"tools/fuzz/run: {reason}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


sys.exit(main())
