"""Runs cells of Python: see interpreter.h. It needs only the standard library, from 3.8 on."""

# ruff: noqa: E402
from __future__ import annotations

import sys

# The directory's own ast.py or signal.py is for the cells.
CELLS_PATH, sys.path = sys.path, [entry for entry in sys.path if entry]

import ast
import base64
import contextlib
import importlib
import io
import json
import linecache
import os
import re
import signal
import site
import traceback
import types
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from typing import Any

BACKEND = "cordon_figures"
FORMATS = ("html", "markdown", "svg", "png", "jpeg", "pdf", "latex", "json", "javascript")
MAIN = types.ModuleType("__main__")
OWN_PID = os.getpid()


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def reply(kind: str, **fields: object) -> None:
    for name, value in fields.items():
        if isinstance(value, str):
            fields[name] = value.encode(errors="replace").decode().replace("\0", "\ufffd")
    line = json.dumps({"type": kind, **fields}).encode() + b"\n"
    with uninterrupted(), open(4, "wb", closefd=False) as replies:
        replies.write(line)


def is_figure(value: object) -> bool:
    figures = sys.modules.get("matplotlib.figure")
    return figures is not None and isinstance(value, figures.Figure)


def formats_of(value: Any) -> dict[str, object]:
    """What IPython's _repr_*_ methods offer."""
    formats: dict[str, object] = {"text": repr(value)}
    for name in () if isinstance(value, type) else FORMATS:
        with contextlib.suppress(Exception):
            data = getattr(value, f"_repr_{name}_")()
            data = data[0] if isinstance(data, tuple) else data
            if name == "json":
                formats[name] = json.loads(json.dumps(data, allow_nan=False))
            elif isinstance(data, (str, bytes)):
                formats[name] = data if isinstance(data, str) else base64.b64encode(data).decode()
    if is_figure(value):
        image = io.BytesIO()
        value.savefig(image, format="png", bbox_inches="tight")
        formats["png"] = base64.b64encode(image.getvalue()).decode()
        if "matplotlib.pyplot" in sys.modules:
            sys.modules["matplotlib.pyplot"].close(value)
    return formats


def display(*values: object) -> None:
    for value in values:
        reply("result", is_main=False, **formats_of(value))


def show_figures(*_arguments: object, **_options: object) -> None:
    pyplot = sys.modules.get("matplotlib.pyplot")
    for number in pyplot.get_fignums() if pyplot else ():
        display(sys.modules["matplotlib.pyplot"].figure(number))


class Backend:
    """Makes, when matplotlib asks for it, the backend through which pyplot.show comes here."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        # Not by MPLBACKEND, which other programs would inherit.
        if name == "matplotlib.pyplot" and "MPLBACKEND" not in os.environ:
            sys.modules["matplotlib"].rcParams["backend"] = f"module://{BACKEND}"
        loader: Any = self
        return ModuleSpec(name, loader) if name == BACKEND else None

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        agg = __import__("matplotlib.backends.backend_agg", fromlist=["FigureCanvasAgg"])
        vars(module).update(FigureCanvas=agg.FigureCanvasAgg, show=show_figures)


def find_new_packages() -> None:
    """As after pip has made the user's directory of them."""
    directory = site.getusersitepackages()
    if site.ENABLE_USER_SITE and directory not in sys.path and os.path.isdir(directory):
        site.addsitedir(directory)
    importlib.invalidate_caches()


def run_shell(command: str) -> None:
    __import__("subprocess").call(command, shell=True)
    find_new_packages()


def without_indent(code: str) -> str:
    first = re.match(r"(?:[ \t]*(?:#.*)?\n)*([ \t]*)", code)
    return re.sub(f"(?m)^{first[1]}", "", code) if first else code


def without_escapes(code: str) -> str:
    """Turns the lines that a notebook takes, but Python does not, into Python."""

    def replace(line: re.Match[str]) -> str:
        indent, escape, rest = line.groups()
        command = rest if escape == "!" else f"{sys.executable} -m pip{rest}"
        if escape == "%matplotlib":
            return f"{indent}pass"
        return f"{indent}__import__('cordon_cells').run_shell({command!r})"

    return re.sub(r"(?m)^([ \t]*)(!(?!=)|%pip\b|%matplotlib\b)(.*)$", replace, code)


class Cells:
    def __init__(self) -> None:
        self.count = 0
        self.loop: Any = None
        self.is_running = False

    def on_interrupt(self, *_: object) -> None:
        if self.is_running:
            raise KeyboardInterrupt

    def evaluate(self, tree: Any, name: str, mode: str) -> object:
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        code = compile(tree, name, mode, flags, dont_inherit=True)
        value = eval(code, vars(MAIN))
        if not code.co_flags & 0x80:  # CO_COROUTINE, without the time that inspect takes to load.
            return value
        self.loop = self.loop or __import__("asyncio").new_event_loop()
        task = self.loop.create_task(value)
        try:
            return self.loop.run_until_complete(task)
        finally:
            task.cancel()

    def execute(self, code: str) -> None:
        self.count += 1
        name = f"<cell {self.count}>"
        code = without_indent(code)
        linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
        try:
            tree = ast.parse(code, name)
        except SyntaxError:
            tree = None
        tree = tree or ast.parse(without_escapes(code), name)
        find_new_packages()
        last = tree.body[-1] if tree.body else None
        if not isinstance(last, ast.Expr):
            self.evaluate(tree, name, "exec")
            return
        tree.body.pop()
        self.evaluate(tree, name, "exec")
        value = self.evaluate(ast.Expression(last.value), name, "eval")
        if value is not None and not code.rstrip().endswith(";"):
            vars(MAIN)["_"] = value
            reply("result", is_main=True, **formats_of(value))

    def run(self, code: str) -> None:
        try:
            try:
                self.is_running = True
                reply("begin")
                self.execute(code)
                show_figures()
            finally:
                self.is_running = False
                if os.getpid() != OWN_PID:  # The cell has forked.
                    os._exit(0)
        except BaseException as error:
            report(error)
        for stream in sys.stdout, sys.stderr:
            with contextlib.suppress(Exception):
                stream.flush()


def report(error: BaseException) -> None:
    story = traceback.TracebackException.from_exception(error)
    while story.stack and not story.stack[0].filename.startswith("<cell"):
        del story.stack[0]
    while story.stack and story.stack[-1].name == Cells.on_interrupt.__name__:
        del story.stack[-1]
    reply("error", name=type(error).__name__, value=str(story), traceback="".join(story.format()))


def read_fields() -> Iterator[str]:
    pending = b""
    while piece := os.read(3, 1 << 16):
        *fields, pending = (pending + piece).split(b"\0")
        yield from (field.decode(errors="replace") for field in fields)


def serve() -> None:
    for descriptor in 3, 4:
        os.set_inheritable(descriptor, False)
    sys.path = CELLS_PATH
    finder: Any = Backend()
    sys.meta_path.insert(0, finder)
    vars(MAIN)["display"] = display
    sys.modules["cordon_cells"], sys.modules["__main__"] = sys.modules["__main__"], MAIN
    cells = Cells()
    signal.signal(signal.SIGINT, cells.on_interrupt)

    fields = read_fields()
    saved: dict[str, str | None] = {}
    for field in fields:
        if field:
            name, _, value = field.partition("=")
            saved[name] = os.environ.get(name)
            os.environ[name] = value
            continue
        cells.run(next(fields))
        while saved:
            name, old = saved.popitem()
            os.environ.pop(name, None)
            os.environ.update({} if old is None else {name: old})
        reply("end")


serve()
