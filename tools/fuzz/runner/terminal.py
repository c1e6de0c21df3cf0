"""Inputs are hostile, and what a fuzzer says may quote them."""

import sys


def say(text: str = "") -> None:
    def shown(letter: str) -> str:
        return letter if letter.isprintable() or letter in "\n\t" else ascii(letter)[1:-1]

    sys.stdout.write("".join(map(shown, text)) + "\n")
    sys.stdout.flush()
