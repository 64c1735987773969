"""Runs code that is not ours: the `python` tool's cells, a function tool's body, a check.

A `Kernel` protects nothing. It belongs in a process of its own, or in the page's sandbox.
"""

from __future__ import annotations

import ast
import base64
import hashlib
import io
import json
import keyword
import linecache
import os
import re
import sys
import traceback
import warnings
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

from harmony.chat import Conversation, Message
from harmony.evaluation.checks import Check
from harmony.limits import MAX_TOOL_IMAGES, MAX_TOOL_OUTPUT

Json = dict[str, Any]

# What OpenAI's own python tool answers, so gpt-oss knows it.
NO_OUTPUT = (
    "[WARN] No output available. Use print() to output anything to stdout to receive the output"
)
_MAX_NAMESPACES = 16
_BACKEND_MAGIC = re.compile(r"(?m)^%matplotlib\b.*$")


def state_after(state: str, code: str, result: str) -> str:
    """Names the variables that a cell leaves. The state before any cell is ""."""
    return hashlib.sha256(json.dumps([state, code, result]).encode()).hexdigest()


class Kernel:
    def __init__(self) -> None:
        self._namespaces: dict[str, Json] = {}
        os.environ["MPLBACKEND"] = "agg"
        warnings.filterwarnings("ignore", ".*is non-interactive, and thus cannot be shown")

    def perform(self, job: str) -> str:
        """JSON in and out. A job names a method, and holds its arguments."""
        arguments = json.loads(job)
        return json.dumps(getattr(self, arguments.pop("method"))(**arguments))

    def cell(self, code: str, state: str, shown: str | None = None) -> Json | None:
        """None if `state` is not held. `shown` is the result of a cell that is run again."""
        if state and state not in self._namespaces:
            return None
        names = self._namespaces.pop(state, {"__name__": "__main__"})

        def run(output: _Output) -> None:
            names["display"] = output.display
            source = _BACKEND_MAGIC.sub("", code)
            file = f"<cell {state_after(state, code, '')[:6]}>"
            tree = _parse(source, file)
            last = tree.body[-1] if tree.body else None
            if not isinstance(last, ast.Expr) or source.rstrip().endswith(";"):
                exec(compile(tree, file, "exec", dont_inherit=True), names)
                return
            tree.body.pop()
            exec(compile(tree, file, "exec", dont_inherit=True), names)
            value = eval(compile(ast.Expression(last.value), file, "eval"), names)
            if value is not None:
                names["_"] = value
                output.display(value)

        result = _capture(run)
        result["text"] = result["text"] if result["text"].strip() else NO_OUTPUT
        after = state_after(state, code, result["text"] if shown is None else shown)
        self._namespaces[after] = names
        if len(self._namespaces) > _MAX_NAMESPACES:
            del self._namespaces[next(iter(self._namespaces))]
        return result

    def function(self, code: str, arguments: Any, defaults: Json) -> Json:
        """The result is the value that is returned or stands last, or else what was printed."""

        def run(output: _Output) -> None:
            given = arguments if isinstance(arguments, dict) else {}
            names = {k: v for k, v in (defaults | given).items() if _is_variable(k)}
            names["arguments"] = arguments
            tree = _parse(code, "<tool>")
            last = tree.body[-1] if tree.body else None
            scope: Json = {"__name__": "__main__", "json": json, "display": output.display}
            if isinstance(last, ast.FunctionDef):
                exec(compile(tree, "<tool>", "exec", dont_inherit=True), scope)
                value = scope[last.name](**given)
            else:
                value = _as_function(tree, list(names), scope)(**names)
            if value is not None:
                output.clear()
                is_text = isinstance(value, str)
                output.write(value if is_text else json.dumps(value, ensure_ascii=False))

        return _capture(run)

    def check(self, check: str, reply: list[Json]) -> Json:
        """The text is why the reply fails, and empty if it passes."""

        def run(output: _Output) -> None:
            fault = Check.parse(check).fault_in(list(map(Message.from_dict, reply)), Conversation())
            output.clear()
            output.write(fault or "")

        return _capture(run)


class _Output(io.TextIOBase):
    """Keeps the start and the end of what is written, where a result and a traceback are."""

    def __init__(self) -> None:
        self.images: list[str] = []
        self._shown: list[object] = []
        self.clear()

    def clear(self) -> None:
        self._head = self._tail = ""
        self._size = 0

    def write(self, text: str) -> int:
        half = MAX_TOOL_OUTPUT // 2
        room = half - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:][-half:])[-half:]
        self._size += len(text)
        return len(text)

    def text(self) -> str:
        lost = self._size - len(self._head) - len(self._tail)
        gap = f"\n[... {lost:,} characters left out ...]\n" if lost else ""
        return (self._head + gap + self._tail).encode(errors="replace").decode()

    def display(self, *values: object) -> None:
        """As in Jupyter: the model gets a value's text, and the user its picture."""
        for value in values:
            if self.has_shown(value):
                continue
            self.start_line()
            self.write(repr(value))
            if len(self.images) < MAX_TOOL_IMAGES and (image := _image_of(value)):
                self.images.append(image)
                self._shown.append(value)

    def has_shown(self, value: object) -> bool:
        return any(value is other for other in self._shown)

    def start_line(self) -> None:
        if self._size and not (self._tail or self._head).endswith("\n"):
            self.write("\n")


def _capture(run: Callable[[_Output], None]) -> Json:
    output, has_failed = _Output(), False
    with redirect_stdout(output), redirect_stderr(output):
        for step in (run, _show_figures):
            try:
                step(output)
            except BaseException as error:  # Even `exit()` ends only this piece of code.
                has_failed = True
                output.start_line()
                output.write(_traceback_of(error))
    return {"text": output.text(), "images": output.images, "has_failed": has_failed}


def _traceback_of(error: BaseException) -> str:
    frames = error.__traceback__
    while frames and not frames.tb_frame.f_code.co_filename.startswith(("<cell", "<tool")):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def _show_figures(output: _Output) -> None:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        figures = list(map(pyplot.figure, pyplot.get_fignums()))
        pyplot.close("all")
        output.display(*figures)


def _image_of(value: Any) -> str | None:
    """A data URL, by Jupyter's display methods or from a matplotlib figure."""
    if isinstance(value, type):
        return None
    for method, kind in (("_repr_png_", "png"), ("_repr_svg_", "svg+xml")):
        if data := getattr(value, method, lambda: None)():
            return _data_url(kind, data.encode() if isinstance(data, str) else data)
    if hasattr(value, "savefig"):
        value.savefig(buffer := io.BytesIO(), format="png")
        return _data_url("png", buffer.getvalue())
    return None


def _data_url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _parse(source: str, file: str) -> ast.Module:
    # So that a traceback can quote the line.
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    return ast.parse(source, file)


def _is_variable(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def _as_function(tree: ast.Module, parameters: list[str], scope: Json) -> Any:
    body = tree.body
    if body and isinstance(body[-1], ast.Expr):
        body[-1] = ast.copy_location(ast.Return(body[-1].value), body[-1])
    module = ast.parse(f"def tool({', '.join(parameters)}): pass")
    (definition,) = module.body
    assert isinstance(definition, ast.FunctionDef)
    definition.body = body or definition.body
    exec(compile(module, "<tool>", "exec", dont_inherit=True), scope)
    return scope.pop("tool")


def serve() -> None:
    """Performs a job for each line of standard input. The code itself gets neither pipe."""
    jobs, results = open(os.dup(0)), open(os.dup(1), "w")  # noqa: SIM115
    for stream in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    kernel = Kernel()
    for job in jobs:
        print(kernel.perform(job), file=results, flush=True)
