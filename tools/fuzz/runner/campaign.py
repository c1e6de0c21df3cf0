"""Runs fuzzers on one corpus, and says how they are getting on."""

import re
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from .target import Refusal, Target, fuzzer_environment
from .terminal import say

STATUS = re.compile(r"^#(\d+)\s.*? cov: (\d+) .*?corp: (\d+)/", re.MULTILINE)
TOTAL = re.compile(r"^stat::number_of_executed_units: (\d+)", re.MULTILINE)
FINDING = re.compile(r"Test unit written to (.*/(?:crash|leak|oom|timeout)-\w+)$", re.MULTILINE)
INTERVAL = 10


@dataclass
class Job:
    process: subprocess.Popen[bytes]
    log: Path

    def tail(self) -> str:
        with self.log.open("rb") as log:
            log.seek(max(self.log.stat().st_size - (1 << 18), 0))
            return log.read().decode(errors="replace")


def start(target: Target, number: int, arguments: list[str]) -> Job:
    log = target.work / f"job-{number}.log"
    with log.open("wb") as output:
        # Its own session, so that Ctrl-C comes only here.
        process = subprocess.Popen(
            target.command("-print_final_stats=1", "-reload=30", *arguments, target.corpus),
            env=fuzzer_environment(stack_depth=2),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    return Job(process, log)


def show_progress(jobs: list[Job], elapsed: float) -> None:
    runs = edges = inputs = 0
    for job in jobs:
        tail = job.tail()
        done, covered, kept = map(int, [(0, 0, 0), *STATUS.findall(tail)][-1])
        runs += max([done, *map(int, TOTAL.findall(tail))])
        edges, inputs = max(edges, covered), max(inputs, kept)
    say(
        f"{int(elapsed) // 60:3}:{int(elapsed) % 60:02}  {runs:11,} runs  "
        f"{runs / elapsed:7,.0f}/s  {edges:7,} edges  {inputs:6,} inputs"
    )


def watch(jobs: list[Job], began: float) -> None:
    """Returns when one job has failed or all have ended, or at Ctrl-C."""
    shown = began
    try:
        while True:
            codes = [job.process.poll() for job in jobs]
            if any(codes) or None not in codes:
                return
            time.sleep(0.1)
            if time.monotonic() - shown >= INTERVAL:
                shown = time.monotonic()
                show_progress(jobs, shown - began)
    except KeyboardInterrupt:
        say()


def stop(job: Job) -> None:
    job.process.send_signal(signal.SIGINT)
    try:
        job.process.wait(timeout=10)
    except subprocess.TimeoutExpired:
        job.process.kill()


def fuzz(target: Target, seconds: int, job_count: int, seed: int) -> list[Path]:
    """The inputs that made a fuzzer fail."""
    began = time.monotonic()
    jobs: list[Job] = []
    try:
        for number in range(job_count):
            options = [f"-max_total_time={seconds}", f"-seed={seed + number if seed else 0}"]
            jobs.append(start(target, number, options))
        watch(jobs, began)
        failed = [job for job in jobs if job.process.poll()]
    finally:
        for job in jobs:
            stop(job)
    show_progress(jobs, time.monotonic() - began)
    found = {Path(finding[1]) for job in jobs if (finding := FINDING.search(job.tail()))}
    if failed and not found:
        raise Refusal(f"the fuzzer failed, but not on any one input; see {failed[0].log}")
    return sorted(found)
