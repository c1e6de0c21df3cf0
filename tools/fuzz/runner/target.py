"""A fuzz target: its settings, its binary and its directories."""

import ctypes
import os
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
TARGETS = ROOT / "tools/fuzz/targets"
BINARIES = ROOT / "build/sanitize"
CANNOT_RUN = 2  # A fuzzer's status when the host does not suit it.


class Refusal(Exception):
    """Why the runner cannot go on, for the user."""


def names() -> list[str]:
    return sorted(settings.parent.name for settings in TARGETS.glob("*/settings"))


def stop_address_randomization() -> None:
    """For children, if the host allows. libFuzzer learns from compared addresses."""
    addr_no_randomize = 0x40000
    ctypes.CDLL(None).personality(ctypes.c_ulong(addr_no_randomize))


def build(preset: str, *targets: str) -> None:
    script = 'source "$0"; need_build_packages "${fuzz_packages[@]}"; build "$@"'
    command = ["bash", "-eo", "pipefail", "-c", script, str(ROOT / "tools/lib/common.sh")]
    if subprocess.run([*command, preset, *targets], check=False).returncode != 0:
        raise Refusal("the build failed")


@dataclass(frozen=True)
class Target:
    name: str
    work: Path

    def setting(self, name: str) -> list[str]:
        script = f'source "$0"; printf "%s\\n" "${{{name}[@]}}"'
        settings = TARGETS / self.name / "settings"
        return subprocess.check_output(["bash", "-c", script, settings], text=True).splitlines()

    @property
    def takes_programs(self) -> bool:
        return self.name == "syscalls"

    @property
    def binary(self) -> Path:
        return BINARIES / f"fuzz-{self.name}"

    @property
    def corpus(self) -> Path:
        return self.work / "corpus"

    @property
    def findings(self) -> Path:
        return self.work / "findings"

    @property
    def kept(self) -> Path:
        """Seeds and past findings, each a file, and the corpus as an archive."""
        return ROOT / "tests/fuzz" / self.name

    @property
    def archive(self) -> Path:
        return self.kept / "corpus.tar.xz"

    def command(self, *arguments: str | Path) -> list[str]:
        dictionary = TARGETS / self.name / "dictionary"
        return [
            str(self.binary),
            "-timeout=20",
            "-print_funcs=0",
            f"-artifact_prefix={self.findings}/",
            *([f"-dict={dictionary}"] if dictionary.exists() else []),
            *filter(None, self.setting("options")),
            *map(str, arguments),
        ]

    def run(self, *arguments: str | Path, **environment: str) -> tuple[bool, str]:
        """Whether it ended well, and what it said."""
        done = subprocess.run(
            self.command(*arguments),
            env=fuzzer_environment() | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
        output = done.stdout.decode(errors="replace")
        if done.returncode == CANNOT_RUN:
            raise Refusal(output.strip().rpartition("\n")[2].removeprefix("cordon: "))
        return done.returncode == 0, output

    def prepare(self, *, with_kept: bool) -> None:
        self.corpus.mkdir(parents=True, exist_ok=True)
        self.findings.mkdir(exist_ok=True)
        if not with_kept:
            return
        for seed in self.kept.glob("*"):
            if seed.is_file() and seed != self.archive:
                (self.corpus / seed.name).write_bytes(seed.read_bytes())
        if self.archive.exists():
            with tarfile.open(self.archive) as archive:
                for member in archive:
                    if contents := archive.extractfile(member):
                        (self.corpus / Path(member.name).name).write_bytes(contents.read())


def fuzzer_environment(stack_depth: int = 24) -> dict[str, str]:
    """`stack_depth` is for where memory came from. Noting that is slow, and leaks need 2."""
    # A small quarantine keeps the heap in the cache. It still holds what one input frees.
    address = f"quarantine_size_mb=4:malloc_context_size={stack_depth}:handle_sigill=1"
    address += (
        ":handle_abort=1:detect_stack_use_after_return=0:allocator_release_to_os_interval_ms=-1"
    )
    defaults = {
        "ASAN_OPTIONS": address,
        "UBSAN_OPTIONS": "print_stacktrace=1",
        "LLVM_PROFILE_FILE": "/dev/null",
    }
    return defaults | dict(os.environ)
