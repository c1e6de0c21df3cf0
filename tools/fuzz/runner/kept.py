"""The corpus that the repository keeps, and what CI does with it."""

import io
import tarfile
import tempfile
from pathlib import Path

from .target import Refusal, Target
from .terminal import say

BRIEF_SEED = 1
BRIEF_RUNS = 2000


def keep(target: Target) -> None:
    """Packs as few inputs as reach every edge that the corpus does."""
    with tempfile.TemporaryDirectory() as directory:
        passed, output = target.run(
            "-set_cover_merge=1", "-use_counters=0", directory, target.corpus
        )
        if not passed:
            raise Refusal(f"the corpus cannot be merged:\n{output}")
        # In this order like inputs are neighbours, and pack well.
        inputs = sorted(path.read_bytes() for path in Path(directory).iterdir())
    target.kept.mkdir(parents=True, exist_ok=True)
    with tarfile.open(target.archive, "w:xz", format=tarfile.USTAR_FORMAT) as archive:
        for number, contents in enumerate(inputs):
            member = tarfile.TarInfo(f"kept-{number}")
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))
    say(f"{target.archive} has {len(inputs)} inputs, in {target.archive.stat().st_size:,} bytes")


def check(target: Target) -> bool:
    """Replays what is kept, and then fuzzes briefly from a fixed seed."""
    count = len(list(target.corpus.iterdir()))
    if count == 0:
        raise Refusal(f"{target.kept} has no inputs")
    passed, output = target.run(
        f"-seed={BRIEF_SEED}",
        f"-runs={count + BRIEF_RUNS}",
        "-reload=0",
        "-verbosity=0",
        target.corpus,
        CORDON_FUZZ_TWICE="1",
    )
    say(f"{count} kept inputs and {BRIEF_RUNS} new ones pass" if passed else output)
    return passed
