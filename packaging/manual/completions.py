"""The tables that go into each shell's completion. completion.SHELL has the code that uses them."""

import re
from shlex import quote

from help_text import Option, Page, kind_of


def operand_kinds(page: Page) -> list[str]:
    takes_a_new_id = page.name in ("create", "run")
    return ["text" if takes_a_new_id else kind_of(name) for name in page.operands]


def bash_tables(overview: Page) -> list[str]:
    def kind(option: Option) -> str:
        if not option.value:
            return "flag"
        return " ".join(["words", *option.choices]) if option.choices else kind_of(option.value)

    verbs = quote(" ".join(["words", *(verb.name for verb in overview.verbs), "help"]))
    lines = ["_cordon_look_up() {", "  options=() operands=() rest=text", "  case $1 in"]
    for page in overview, *overview.verbs:
        options = [f"[{name}]={quote(kind(each))}" for each in page.options for name in each.names]
        operands = operand_kinds(page) if page.name else [verbs]
        lines += [
            f"    '{page.name}')",
            f"      options=({' '.join(options)})",
            f"      operands=({' '.join(operands)})",
            *([f"      rest={operands[-1]}"] if page.name and page.last_operand_repeats else []),
            "      ;;",
        ]
    return [*lines, f"    help) operands=({verbs}) ;;", "  esac", "}"]


ZSH_ACTIONS = {
    "command": "_command_names -e",
    "container": "_cordon_containers",
    "directory": "_files -/",
    "file": "_files",
    "signal": "_signals",
    "text": " ",
}


def zsh_specs(page: Page) -> list[str]:
    def escaped(text: str) -> str:
        return re.sub(r"[][:\\]", r"\\\g<0>", text)

    specs = []
    for option in page.options:
        for name in option.names:
            spec = f"[{escaped(option.description)}]"
            if option.value:
                choices = f"({' '.join(option.choices)})"
                action = choices if option.choices else ZSH_ACTIONS[kind_of(option.value)]
                spec = (
                    f"{'=' if name == option.long else '+'}{spec}:{escaped(option.value)}:{action}"
                )
            specs.append(f"*{name}{spec}")
    for name, kind in zip(page.operands, operand_kinds(page), strict=True) if page.name else []:
        repeats = name == page.operands[-1] and page.last_operand_repeats
        prefix = "*" if repeats else "(-)" if kind == "command" else ""
        specs.append(f"{prefix}:{name}:{ZSH_ACTIONS[kind]}")
    return specs


def zsh_tables(overview: Page) -> list[str]:
    lines = ["_cordon_verbs() {", "  local -a verbs=("]
    lines += [f"    {quote(f'{verb.name}:{verb.summary}')}" for verb in overview.verbs]
    lines += ["    'help:Print the help of a command'", "  )", "  _describe command verbs", "}", ""]
    lines += ["_cordon_look_up() {", "  case $1 in"]
    for page in overview, *overview.verbs:
        lines += [f"    '{page.name}') specs=("]
        lines += [f"      {quote(spec)}" for spec in zsh_specs(page)]
        lines += ["    ) ;;"]
    return [
        *lines,
        "    help) specs=(':command:_cordon_verbs') ;;",
        "    *) specs=() ;;",
        "  esac",
        "}",
    ]


FISH_ACTIONS = {
    "command": "-a '(__fish_complete_command)'",
    "container": "-a '(__cordon_containers)'",
    "directory": "-a '(__fish_complete_directories)'",
    "file": "-F",
    "signal": "-a '(__cordon_signals)'",
    "text": "",
}


def fish_lines(page: Page) -> list[str]:
    verb = page.name or "cordon"
    valued = [f"{verb}/{name}" for each in page.options if each.value for name in each.names]
    lines = [" ".join(["set -a __cordon_valued", *valued])]
    kinds = operand_kinds(page) if page.name else []
    if "command" in kinds:
        lines.append(f"set -a __cordon_commands {verb}/{kinds.index('command')}")
    for option in page.options:
        parts = [f"complete -c cordon -n '__cordon_takes_options {verb}' -l {option.long[2:]}"]
        if option.short:
            parts.append(f"-s {option.short[1]}")
        if option.choices:
            parts.append(f"-x -a {quote(' '.join(option.choices))}")
        elif option.value:
            kind = kind_of(option.value)
            parts += ["-r" if kind == "file" else "-x", FISH_ACTIONS[kind]]
        lines.append(" ".join(filter(None, [*parts, f"-d {quote(option.description)}"])))
    for index, kind in enumerate(kinds):
        test = "-ge" if index == len(kinds) - 1 and page.last_operand_repeats else "-eq"
        if kind != "text":
            condition = f"__cordon_at {verb} {test} {index}"
            lines.append(f"complete -c cordon -n '{condition}' {FISH_ACTIONS[kind]}")
    return lines


def fish_tables(overview: Page) -> list[str]:
    lines = [
        "complete -c cordon -n '__cordon_at cordon -eq 0; or __cordon_at help -eq 0' "
        f"-a {verb.name} -d {quote(verb.summary)}"
        for verb in overview.verbs
    ]
    return lines + [line for page in (overview, *overview.verbs) for line in fish_lines(page)]


TABLES = {"bash": bash_tables, "zsh": zsh_tables, "fish": fish_tables}


def fill(template: str, overview: Page, shell: str) -> str:
    return template.replace("# @TABLES@", "\n".join(TABLES[shell](overview)))
