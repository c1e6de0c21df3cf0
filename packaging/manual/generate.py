"""generate.py CORDON DIRECTORY: writes the man page and the completions, from CORDON's help."""

import gzip
import sys
from pathlib import Path

import completions
import man_page
from help_text import read_page, run


def template(name: str) -> str:
    return Path(__file__).with_name(name).read_text()


def main(cordon: str, directory: Path) -> None:
    overview = read_page(cordon)
    version = run(cordon, "--version").splitlines()[0]
    page = man_page.fill(template("cordon.1.in"), overview, version)
    (directory / "cordon.1.gz").write_bytes(gzip.compress(page.encode(), mtime=0))
    for shell in completions.TABLES:
        text = completions.fill(template(f"completion.{shell}"), overview, shell)
        (directory / f"cordon.{shell}").write_text(text)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
