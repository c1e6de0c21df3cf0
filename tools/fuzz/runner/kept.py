"""The corpus that the repository keeps, and what CI does with it."""

import io
import re
import tarfile
import tempfile
from pathlib import Path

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
        passed, output = target.run(*inputs[first : first + BATCH], CORDON_FUZZ_TWICE="1")
        if not passed:
            return output[output.rfind("Running: ") :], mistakes
        mistakes.update(MISTAKE.findall(output))
    return None, mistakes


def keep(target: Target) -> None:
    """Packs as few inputs as reach every edge that the corpus does."""
    with tempfile.TemporaryDirectory() as directory:
        passed, output = target.run(
            "-set_cover_merge=1", "-use_counters=0", directory, target.corpus
        )
        failure, mistakes = replay(target, Path(directory))
        if not passed or failure:
            raise Refusal(f"the corpus cannot be kept:\n{failure or output}")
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
    passed, output = target.run(*options, target.corpus)
    say(f"{count} kept inputs and {BRIEF_RUNS} runs pass" if passed else output)
    return passed
