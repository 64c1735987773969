"""Figures for a log or a dataset: of each row, and of all together in bounded memory."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

from harmony.chat import Conversation, Message, Role
from harmony.chat.message import is_call
from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError, InputError
from harmony.files.errors import FileError
from harmony.files.reading import Reading
from harmony.files.rows import Row
from harmony.lint import Finding, lint
from harmony.render.history import without_old_reasoning
from harmony.render.options import RenderConversationConfig

MODEL_CONTEXT = 131_072

_KEEP_ALL = RenderConversationConfig(auto_drop_analysis=False)
_PLACES_KEPT = 5
_SHORTEST_BUCKET = 128


class RowFigures(NamedTuple):
    """`tokens` is what the model holds at the row's end, which lacks the reasoning of earlier
    turns. The counts by channel and by tool cover every message, headers included."""

    file: str
    line: int
    shape: str | None  # None if the row cannot be read.
    findings: list[Finding]
    tokens: int | None  # None if it cannot be rendered.
    turns: int
    calls: Counter[str]
    tokens_by_channel: Counter[str]
    tokens_by_tool: Counter[str]
    repairs: int = 0  # How many of the findings are repairs.


def lint_reading(
    encoding: HarmonyEncoding, reading: Reading, *, context_length: int | None = None
) -> Iterator[Finding]:
    """What reading left out or repaired, then the findings about the conversation."""
    if reading.served and reading.served.failure:
        yield Finding("request-failed", "error", reading.served.failure, None)
    elif reading.served and reading.cut_short:
        yield Finding("reply-cut-short", "warning", "The reply was cut short.", None)
    for loss in reading.losses:
        yield Finding("left-out", "warning", str(loss), None)
    for repair in reading.repairs:
        text = f"{repair.message} (character {repair.start})"
        yield Finding(repair.code, "warning", text, repair.message_index)
    check = partial(lint, encoding, context_length=context_length, knows_tools=reading.knows_tools)
    findings = check(reading.conversation)
    yield from findings
    if reading.rejected is not None:
        for finding in check(reading.rejected):
            if finding not in findings:
                yield finding._replace(message=f"In the rejected answer: {finding.message}")


def measure_row(
    encoding: HarmonyEncoding, row: Row, shape: str = "auto", context_length: int = MODEL_CONTEXT
) -> RowFigures:
    figures = RowFigures(row.name, row.line, None, [], None, 0, Counter(), Counter(), Counter())
    try:
        reading = row.read(
            shape, dialect=encoding.dialect, schemas=encoding.schemas, keep_reasoning=True
        )
    except InputError as error:
        problem = error.problem if isinstance(error, FileError) else str(error)
        return figures._replace(findings=[Finding("cannot-read", "error", problem, None)])
    messages = reading.conversation.messages
    # The length is judged here, without the reasoning that a server would have dropped.
    findings = [f for f in lint_reading(encoding, reading) if f.code != "over-context-length"]
    turns = sum(message.author.role == Role.USER for message in messages)
    figures = figures._replace(
        shape=reading.shape, findings=findings, turns=turns, repairs=len(reading.repairs)
    )
    try:
        spans = encoding.render_prompt(reading.conversation, "conversation", config=_KEEP_ALL).spans
        held = Conversation(messages=without_old_reasoning(messages))
        tokens = len(encoding.render_prompt(held, "training").tokens)
    except HarmonyError:
        return figures  # A finding says why.
    for message, span in zip(messages, spans, strict=True):
        _count_message(figures, message, span.end - span.start)
    if tokens > context_length:
        text = f"The row has {tokens:,} tokens, over the context length of {context_length:,}."
        findings.append(Finding("over-context-length", "error", text, None))
    return figures._replace(tokens=tokens)


def _count_message(figures: RowFigures, message: Message, tokens: int) -> None:
    role = message.author.role
    if is_call(role, message.recipient):
        figures.calls[message.recipient or ""] += 1
        figures.tokens_by_tool[message.recipient or ""] += tokens
        figures.tokens_by_channel["calls"] += tokens
    elif role == Role.TOOL:
        figures.tokens_by_tool[message.author.name or ""] += tokens
        figures.tokens_by_channel["results"] += tokens
    elif role == Role.ASSISTANT:
        figures.tokens_by_channel[message.channel or "no channel"] += tokens
    else:
        figures.tokens_by_channel[role.value] += tokens


class Summary:
    """The figures of all the rows that were added, in memory that does not grow with them."""

    def __init__(self, context_length: int = MODEL_CONTEXT) -> None:
        self.context_length = context_length
        self.rows = 0
        self.rows_with_faults = 0
        self.turns = 0
        self.shapes: Counter[str] = Counter()
        self._lengths: Counter[int] = Counter()
        self._by_channel: Counter[str] = Counter()
        self._by_tool: Counter[str] = Counter()
        self._calls: Counter[str] = Counter()
        self._faults: dict[str, dict[str, Any]] = {}

    def add(self, row: RowFigures) -> None:
        self.rows += 1
        self.turns += row.turns
        if row.findings:
            self.rows_with_faults += 1
        if row.shape:
            self.shapes[row.shape] += 1
        if row.tokens is not None:
            self._lengths[row.tokens] += 1
        self._by_channel.update(row.tokens_by_channel)
        self._by_tool.update(row.tokens_by_tool)
        self._calls.update(row.calls)
        severities = {finding.code: finding.severity for finding in row.findings}
        for code, severity in severities.items():
            fault = self._faults.setdefault(code, {"severity": severity, "rows": 0, "first": []})
            fault["rows"] += 1
            if fault["rows"] <= _PLACES_KEPT:
                fault["first"].append({"file": row.file, "line": row.line})

    def remove(self, row: RowFigures) -> None:
        """Take back a row that was added."""
        self.rows -= 1
        self.turns -= row.turns
        if row.findings:
            self.rows_with_faults -= 1
        if row.shape:
            self.shapes -= Counter([row.shape])
        if row.tokens is not None:
            self._lengths -= Counter([row.tokens])
        self._by_channel -= row.tokens_by_channel
        self._by_tool -= row.tokens_by_tool
        self._calls -= row.calls
        place = {"file": row.file, "line": row.line}
        for code in {finding.code for finding in row.findings}:
            fault = self._faults[code]
            fault["rows"] -= 1
            fault["first"] = [other for other in fault["first"] if other != place]
            if not fault["rows"]:
                del self._faults[code]

    def rows_with(self, code: str) -> int:
        return int(self._faults[code]["rows"]) if code in self._faults else 0

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON. Each table has its largest entry first."""
        buckets: Counter[int] = Counter()
        for length, count in sorted(self._lengths.items()):
            buckets[self._bucket_of(length)] += count
        return {
            "version": 1,
            "rows": self.rows,
            "rows_with_faults": self.rows_with_faults,
            "turns": self.turns,
            "shapes": dict(self.shapes.most_common()),
            "context_length": self.context_length,
            "length": spread_of(self._lengths),
            "lengths": [{"up_to": bound, "rows": count} for bound, count in buckets.items()],
            "tokens_by_channel": dict(self._by_channel.most_common()),
            "tools": {
                name: {"calls": self._calls[name], "tokens": tokens}
                for name, tokens in self._by_tool.most_common()
            },
            "faults": dict(sorted(self._faults.items(), key=lambda item: -item[1]["rows"])),
        }

    def _bucket_of(self, length: int) -> int:
        """The next power of two, or the context length, so that no bucket straddles that."""
        bound = max(_SHORTEST_BUCKET, 1 << (length - 1).bit_length())
        return min(bound, self.context_length) if length <= self.context_length else bound

    def _repr_html_(self) -> str:
        figures = self.to_dict()
        plots = {
            "Rows by length": {f"up to {b['up_to']:,}": b["rows"] for b in figures["lengths"]},
            "Tokens by channel": figures["tokens_by_channel"],
            "Tokens by tool": dict(self._by_tool.most_common()),
            "Rows by fault": {code: fault["rows"] for code, fault in figures["faults"].items()},
        }
        return (
            f"<p>{self.rows:,} rows, {self.rows_with_faults:,} with faults. "
            f"The context holds {self.context_length:,} tokens.</p>"
            f'<table class="tex2jax_ignore mathjax_ignore">'
            f"{''.join(_bars_html(*plot) for plot in plots.items() if plot[1])}</table>"
        )


def _bars_html(title: str, counts: dict[str, int]) -> str:
    from html import escape  # Its table of entities would slow every start-up.

    largest = max(counts.values())
    rows = (
        f"<tr><td>{escape(name)}</td><td>{count:,}</td><td><div "
        f'style="height:8px;width:{1 + 200 * count // largest}px;background:#6366f1">'
        "</div></td></tr>"
        for name, count in counts.items()
    )
    return f'<tr><th colspan="3" style="text-align:left">{title}</th></tr>{"".join(rows)}'


def summarise(
    encoding: HarmonyEncoding,
    rows: Iterable[Row],
    shape: str = "auto",
    context_length: int = MODEL_CONTEXT,
) -> Summary:
    summary = Summary(context_length)
    for row in rows:
        summary.add(measure_row(encoding, row, shape, context_length))
    return summary


def spread_of(counts: Counter[int]) -> dict[str, float]:
    """The least, median, mean, 95th percentile and most of the values that `counts` counts."""
    values = sorted(counts)
    total = counts.total()
    so_far = list(accumulate(counts[value] for value in values))

    def percentile(percent: int) -> int:
        reached = zip(values, so_far, strict=True)
        return next((value for value, count in reached if 100 * count >= percent * total), 0)

    mean = sum(value * count for value, count in counts.items()) / max(1, total)
    return {
        "min": percentile(0),
        "median": percentile(50),
        "mean": round(mean, 1),
        "p95": percentile(95),
        "max": percentile(100),
    }
