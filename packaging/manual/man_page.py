"""Fills in cordon.1.in."""

import re

from help_text import Option, Page


def escaped(text: str) -> str:
    for plain, roff in ("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ("~", r"\(ti"):
        text = text.replace(plain, roff)
    return re.sub(r"(?m)^\.", r"\\&.", text)


def with_italic_names(text: str) -> str:
    return re.sub(r"[A-Z]+", r"\\fI\g<0>\\fR", escaped(text))


def synopsis(page: Page) -> list[str]:
    lines = []
    for usage in page.usage:
        [(command, rest)] = re.findall(r"^(cordon(?: [a-z][\w-]*)?)(.*)", usage)
        lines += [".br", rf"\fB{escaped(command)}\fR{with_italic_names(rest)}"]
    return lines[1:]


def paragraphs(page: Page) -> list[str]:
    return [line for text in page.paragraphs for line in (".PP", escaped(text))]


def option_list(options: list[Option]) -> list[str]:
    lines = []
    for option in options:
        names = ", ".join(rf"\fB{escaped(name)}\fR" for name in option.names)
        value = f" {with_italic_names(option.value)}" if option.value else ""
        lines += [".TP", names + value, escaped(option.description.rstrip(".")) + "."]
    return lines


def commands(overview: Page) -> list[str]:
    lines = []
    for heading, verbs in overview.groups.items():
        lines.append(f'.SH "{heading.upper()}"')
        for verb in verbs:
            lines += [f".SS {escaped(verb.name)}", *synopsis(verb), *paragraphs(verb)]
            lines += option_list([option for option in verb.options if option.long != "--help"])
    return lines


def fill(template: str, overview: Page, version: str) -> str:
    parts = {
        "VERSION": [version],
        "SYNOPSIS": synopsis(overview),
        "DESCRIPTION": paragraphs(overview)[1:],
        "OPTIONS": option_list(overview.options),
        "COMMANDS": commands(overview),
    }
    return re.sub(r"@(\w+)@", lambda match: "\n".join(parts[match[1]]), template)
