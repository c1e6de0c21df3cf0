"""The corpus that the repository keeps, and what CI does with it."""

import hashlib
import io
import re
import tarfile
import tempfile
from pathlib import Path

from .finding import readable
from .target import Refusal, Target
from .terminal import say

BRIEF_SEED = 1
BRIEF_RUNS = 1000
BATCH = 500
MISTAKE = re.compile(r"^Running: (.*)\ncordon: (line \d+: .*)", re.MULTILINE)


def replay(target: Target, directory: Path) -> tuple[str | None, dict[str, str]]:
    """The report of the first input that fails, and why any are not programs."""
    inputs = sorted(directory.iterdir())
    mistakes: dict[str, str] = {}
    for first in range(0, len(inputs), BATCH):
        # A program is run three times.
        batch = inputs[first : first + BATCH]
        passed, output = target.run("-timeout=60", *batch, CORDON_FUZZ_TWICE="1")
        if not passed:
            last = output[output.rfind("Running: ") :].removeprefix("Running: ")
            return readable(last.replace(str(directory), str(target.corpus))), mistakes
        mistakes.update(MISTAKE.findall(output))
    return None, mistakes


def run_whole(target: Target, *arguments: str | Path) -> None:
    passed, output = target.run("-use_counters=0", *arguments)
    if not passed:
        say(readable(output))
        raise Refusal("the corpus cannot be kept, since the fuzzer failed")


def sift(target: Target, into: Path) -> None:
    """Copies the inputs that reach an edge which no smaller one does."""
    # A merge takes several times as long for each input. A fuzzer names those that it takes up.
    with tempfile.TemporaryDirectory() as directory:
        run_whole(
            target, "-runs=0", "-reduce_inputs=0", f"-features_dir={directory}", target.corpus
        )
        useful = {path.name for path in Path(directory).iterdir()}
    for path in target.corpus.iterdir():
        contents = path.read_bytes()
        if (name := hashlib.sha1(contents).hexdigest()) in useful:
            (into / name).write_bytes(contents)


def keep(target: Target) -> None:
    """Packs as few inputs as reach every edge that the corpus does."""
    say(f"Sifting {len(list(target.corpus.iterdir())):,} inputs, which can take minutes.")
    with tempfile.TemporaryDirectory() as sifted, tempfile.TemporaryDirectory() as directory:
        sift(target, Path(sifted))
        run_whole(target, "-set_cover_merge=1", directory, sifted)
        failure, mistakes = replay(target, Path(directory))
        if failure:
            say(failure)
            raise Refusal("the corpus cannot be kept, since an input fails")
        # In this order like inputs are neighbours, and pack well.
        inputs = sorted(
            path.read_bytes() for path in Path(directory).iterdir() if str(path) not in mistakes
        )
    target.kept.mkdir(parents=True, exist_ok=True)
    draft = target.archive.with_suffix(".draft")
    with tarfile.open(draft, "w:xz", format=tarfile.USTAR_FORMAT) as archive:
        for number, contents in enumerate(inputs):
            member = tarfile.TarInfo(f"kept-{number}")
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))
    draft.replace(target.archive)
    say(f"{target.archive} has {len(inputs)} inputs, in {target.archive.stat().st_size:,} bytes")


def check(target: Target) -> bool:
    """Replays what is kept, and then fuzzes briefly from the seeds."""
    count = len(list(target.corpus.iterdir()))
    if count == 0:
        raise Refusal(f"{target.kept} has no inputs")
    failure, mistakes = replay(target, target.corpus)
    if failure or mistakes:
        say(failure or "\n".join(f"{path}, {mistake}" for path, mistake in mistakes.items()))
        return False
    for packed in target.corpus.glob("kept-*"):
        packed.unlink()
    options = (f"-seed={BRIEF_SEED}", f"-runs={BRIEF_RUNS}", "-reload=0", "-verbosity=0")
    passed, output = target.run(*options, "-entropic_scale_per_exec_time=0", target.corpus)
    say(f"{count} kept inputs and {BRIEF_RUNS} runs pass" if passed else output)
    return passed
