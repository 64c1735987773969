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
from harmony.nesting import Json

# What OpenAI's own python tool answers, so gpt-oss knows it.
NO_OUTPUT = (
    "[WARN] No output available. Use print() to output anything to stdout to receive the output"
)
_MAX_NAMESPACES = 16
_TOOL_FILE = "<tool>"
# The one magic that the model often writes. It has nothing to do here.
_BACKEND_MAGIC = re.compile(r"(?m)^%matplotlib\b.*$")


def state_after(state: str, code: str, result: str) -> str:
    """A name for the variables that a cell leaves, given its code and its result.

    `state` names those that it started with, and is empty for the first cell.
    """
    return hashlib.sha256(json.dumps([state, code, result]).encode()).hexdigest()


class Kernel:
    """Performs jobs. Each gives its `text`, its `images` as data URLs, and `has_failed`."""

    def __init__(self) -> None:
        # The variables that cells have left, by `state_after`, with the oldest first.
        self._namespaces: dict[str, Json] = {}
        os.environ["MPLBACKEND"] = "agg"
        warnings.filterwarnings("ignore", ".*is non-interactive, and thus cannot be shown")

    def perform(self, job: str) -> str:
        """JSON in and out. A job's `method` names one of this class, and the rest are arguments."""
        arguments = json.loads(job)
        method = getattr(self, arguments.pop("method"))
        return json.dumps(method(**arguments))

    def cell(self, code: str, state: str, shown: str | None = None) -> Json | None:
        """Run a cell of the `python` tool on the variables that `state` names.

        None if the kernel does not hold those. For an earlier cell that is run again, `shown` is
        the result that the conversation has, since the next state is named after that.
        """
        if state and state not in self._namespaces:
            return None
        variables = self._namespaces.pop(state, {"__name__": "__main__"})
        file = f"<cell {state_after(state, code, '')[:6]}>"
        result = _capture(lambda output: _run_cell(code, file, variables, output))
        if not result["text"].strip():
            result["text"] = NO_OUTPUT

        next_state = state_after(state, code, result["text"] if shown is None else shown)
        self._namespaces[next_state] = variables
        if len(self._namespaces) > _MAX_NAMESPACES:
            oldest = next(iter(self._namespaces))
            del self._namespaces[oldest]
        return result

    def function(self, code: str, arguments: Any, defaults: Json) -> Json:
        """Run a tool's code. Its text is the value that it gives, or else what it printed."""

        def run(output: _CapturedOutput) -> None:
            value = _run_tool(code, arguments, defaults, output)
            if value is None:
                return
            output.clear()
            output.write(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))

        return _capture(run)

    def check(self, check: str, reply: list[Json]) -> Json:
        """Apply a check to a reply. Its text is why the reply fails, and empty if it passes."""

        def run(output: _CapturedOutput) -> None:
            messages = [Message.from_dict(message) for message in reply]
            fault = Check.parse(check).fault_in(messages, Conversation())
            output.clear()  # What the check printed is no fault.
            output.write(fault or "")

        return _capture(run)


class _CapturedOutput(io.TextIOBase):
    """Keeps the start and the end of what is written, where a result and a traceback are."""

    def __init__(self) -> None:
        self.images: list[str] = []
        self._pictured: list[object] = []
        self.clear()

    def clear(self) -> None:
        self._head = ""
        self._tail = ""
        self._size = 0

    def write(self, text: str) -> int:
        half = MAX_TOOL_OUTPUT // 2
        room = half - len(self._head)
        self._head += text[:room]
        overflow = text[room:]
        self._tail = (self._tail + overflow[-half:])[-half:]
        self._size += len(text)
        return len(text)

    def text(self) -> str:
        lost = self._size - len(self._head) - len(self._tail)
        gap = f"\n[... {lost:,} characters left out ...]\n" if lost else ""
        # Code can print half of a surrogate pair, which no tokenizer takes.
        return (self._head + gap + self._tail).encode(errors="replace").decode()

    def display(self, *values: object) -> None:
        """As in Jupyter: the model gets a value's text, and the user its picture."""
        for value in values:
            if any(value is other for other in self._pictured):
                continue
            self.start_line()
            self.write(repr(value))
            if len(self.images) >= MAX_TOOL_IMAGES:
                continue
            image = _image_of(value)
            if image:
                self.images.append(image)
                self._pictured.append(value)

    def start_line(self) -> None:
        written = self._tail or self._head
        if written and not written.endswith("\n"):
            self.write("\n")


def _capture(run: Callable[[_CapturedOutput], None]) -> Json:
    """Run code, and gather what it prints, raises and plots."""
    output = _CapturedOutput()
    has_failed = False
    with redirect_stdout(output), redirect_stderr(output):
        for step in (run, _show_figures):
            try:
                step(output)
            except BaseException as error:  # Even `exit()` ends only this piece of code.
                has_failed = True
                output.start_line()
                output.write(_traceback_of(error))
    return {"text": output.text(), "images": output.images, "has_failed": has_failed}


def _run_cell(code: str, file: str, variables: Json, output: _CapturedOutput) -> None:
    """Run code as a notebook does: a last expression is shown, unless a semicolon follows it."""
    variables["display"] = output.display
    source = _BACKEND_MAGIC.sub("", code)
    tree = _parse(source, file)
    last = tree.body[-1] if tree.body else None
    if not isinstance(last, ast.Expr) or source.rstrip().endswith(";"):
        _execute(tree, file, variables)
        return
    tree.body.pop()
    _execute(tree, file, variables)
    value = eval(compile(ast.Expression(last.value), file, "eval"), variables)
    if value is not None:
        variables["_"] = value
        output.display(value)


def _run_tool(code: str, arguments: Any, defaults: Json, output: _CapturedOutput) -> Any:
    """Call the function that the code ends in, or else run the code as a function's body."""
    given = arguments if isinstance(arguments, dict) else {}
    scope: Json = {"__name__": "__main__", "json": json, "display": output.display}
    tree = _parse(code, _TOOL_FILE)
    last = tree.body[-1] if tree.body else None
    if isinstance(last, ast.FunctionDef):
        _execute(tree, _TOOL_FILE, scope)
        return scope[last.name](**given)

    variables = {name: value for name, value in (defaults | given).items() if _is_variable(name)}
    variables["arguments"] = arguments
    function = _as_function(tree, list(variables), scope)
    return function(**variables)


def _as_function(tree: ast.Module, parameters: list[str], scope: Json) -> Any:
    """A function whose body is `tree`. If that ends in an expression, it returns its value."""
    body = tree.body
    if body and isinstance(body[-1], ast.Expr):
        body[-1] = ast.copy_location(ast.Return(body[-1].value), body[-1])
    module = ast.parse(f"def tool({', '.join(parameters)}): pass")
    (definition,) = module.body
    assert isinstance(definition, ast.FunctionDef)
    if body:
        definition.body = body
    _execute(module, _TOOL_FILE, scope)
    return scope.pop("tool")


def _parse(source: str, file: str) -> ast.Module:
    # So that a traceback can quote the line.
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    return ast.parse(source, file)


def _execute(tree: ast.Module, file: str, variables: Json) -> None:
    # Without `dont_inherit`, the code would get this module's `from __future__` import.
    exec(compile(tree, file, "exec", dont_inherit=True), variables)


def _is_variable(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def _traceback_of(error: BaseException) -> str:
    """The traceback from the code's own first frame on, without the kernel's."""
    frames = error.__traceback__
    while frames and not frames.tb_frame.f_code.co_filename.startswith(("<cell", _TOOL_FILE)):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def _show_figures(output: _CapturedOutput) -> None:
    """Display the figures that the code has drawn, and close them."""
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot is None:
        return
    figures = [pyplot.figure(number) for number in pyplot.get_fignums()]
    pyplot.close("all")
    output.display(*figures)


def _image_of(value: Any) -> str | None:
    """A data URL, by Jupyter's display methods or from a matplotlib figure."""
    if isinstance(value, type):  # A class has the methods, but they need an instance.
        return None
    for method, kind in (("_repr_png_", "png"), ("_repr_svg_", "svg+xml")):
        data = getattr(value, method)() if hasattr(value, method) else None
        if data:
            return _data_url(kind, data.encode() if isinstance(data, str) else data)
    if hasattr(value, "savefig"):
        buffer = io.BytesIO()
        value.savefig(buffer, format="png")
        return _data_url("png", buffer.getvalue())
    return None


def _data_url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def serve() -> None:
    """Perform a job for each line of standard input, and print each result as a line."""
    with open(os.dup(0)) as jobs, open(os.dup(1), "w") as results:
        # The code itself gets neither pipe, so that it cannot eat a job or garble a result.
        for stream in (0, 1):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        kernel = Kernel()
        for job in jobs:
            print(kernel.perform(job), file=results, flush=True)
