"""Reads what `cordon --help` and `cordon help VERB` print."""

import re
import subprocess
from dataclasses import dataclass, field

# Only one space may part a long name and its value from the description.
OPTION = re.compile(r" +(?:(-\w), )?(--[\w-]+)(?: (\S+(?=  )|[^a-z ]+))? +(\S.*)")
VERB = re.compile(r"  ([a-z][\w-]*) +(\S.*)")

# What a shell offers for a value or an operand, by its name. For any other it offers nothing.
KINDS = {
    "ARG": "file",
    "CMD": "command",
    "DIR": "directory",
    "FILE": "file",
    "ID": "container",
    "PATH": "file",
    "SIGNAL": "signal",
    "SOCKET": "file",
    "SRC": "file",
}
TIERS = ["seccomp", "kvm", "microvm"]
# An option with such a value takes those of the words that its description has.
CHOICES = {"MODE": ["cow", "none", "open", "ro", "rw"], "FORMAT": ["json", "table", "text"]}


def kind_of(value: str) -> str:
    return KINDS.get(re.findall(r"\w+", value)[0], "text")


@dataclass
class Option:
    short: str | None
    long: str
    value: str | None
    description: str

    @property
    def names(self) -> list[str]:
        return [self.short, self.long] if self.short else [self.long]

    @property
    def choices(self) -> list[str]:
        if self.value == "TIER":
            return TIERS
        words = re.findall(r"\w+", self.description)
        return [word for word in CHOICES.get(self.value or "", []) if word in words]


@dataclass
class Page:
    """The help of one verb, or the overview, whose name is empty."""

    name: str
    summary: str
    usage: list[str] = field(default_factory=list)
    paragraphs: list[str] = field(default_factory=list)
    options: list[Option] = field(default_factory=list)
    groups: dict[str, list["Page"]] = field(default_factory=dict)  # The verbs under each heading.

    @property
    def verbs(self) -> list["Page"]:
        return [verb for group in self.groups.values() for verb in group]

    @property
    def operands(self) -> list[str]:
        return re.findall(r"[A-Z]+", self.usage[0])

    @property
    def last_operand_repeats(self) -> bool:
        return "..." in self.usage[0]


def run(cordon: str, *arguments: str) -> str:
    return subprocess.run(
        [cordon, *arguments], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def read_page(cordon: str, name: str = "", summary: str = "") -> Page:
    """Without a name, reads the overview and then each verb's page."""
    text = run(cordon, "help", name) if name else run(cordon, "--help")
    usage, *blocks = text.strip().split("\n\n")
    page = Page(name, summary, re.findall(r"cordon .*", usage))
    for block in blocks:
        # A deeply indented line continues the one above.
        heading, *rows = re.sub(r"\n {8,}", " ", block).split("\n")
        if not heading.endswith(":"):
            page.paragraphs.append(block)
            continue
        for row in rows:
            if match := OPTION.fullmatch(row):
                page.options.append(Option(*match.groups()))
            elif not name and (match := VERB.fullmatch(row)):
                page.groups.setdefault(heading[:-1], []).append(read_page(cordon, *match.groups()))
            else:
                raise ValueError(f"`cordon help {name}` has neither option nor command in: {row}")
    return page
