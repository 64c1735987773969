"""What is to be run: rows with their checks, and variants of the settings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from harmony.chat import Conversation, DeveloperContent, Message, Role, SystemContent
from harmony.errors import InputError, InputWarning, check_choice
from harmony.evaluation.agent import MAX_STEPS
from harmony.evaluation.checks import Check
from harmony.evaluation.tools import Tools
from harmony.files import FileError, Row
from harmony.files.records import record_of
from harmony.files.shapes.table import EVALUATION_KEY
from harmony.inference import Sampling
from harmony.wire.requests.declarations import EFFORTS
from harmony.wire.requests.history import json_text
from harmony.wire.requests.node import Node

VERSION = 1

_OWN_COLUMNS = ("checks", "tool_results")
_OPTIONS = ("dialect", "schemas")
_SETTINGS = (
    *(EVALUATION_KEY, "rows", "format", "variants", "sampling", "runs", "max_steps", "add_date"),
    *(*_OWN_COLUMNS, "tool_code", "python_tool", "tool_seconds", *_OPTIONS),
)
_VARIANT_TEXTS = ("reasoning_effort", "instructions", "model", "server")
_UNTRUSTED = "If you trust it, pass --allow-python."


@dataclass(frozen=True)
class Variant:
    """Changes to every row. `instructions` take the place of a row's own.

    `model` names another model of the same server, or of the one at the address `server`.
    """

    name: str = "default"
    reasoning_effort: str | None = None
    instructions: str | None = None
    sampling: Sampling = field(default_factory=Sampling)
    model: str | None = None
    server: str | None = None

    def __post_init__(self) -> None:
        if self.reasoning_effort is not None:
            check_choice("reasoning_effort", self.reasoning_effort, tuple(EFFORTS))

    def applied_to(self, conversation: Conversation) -> Conversation:
        messages = conversation.model_copy(deep=True).messages
        parts = [part for message in messages for part in message.content]
        system = next((part for part in parts if isinstance(part, SystemContent)), None)
        developer = next((part for part in parts if isinstance(part, DeveloperContent)), None)
        if self.reasoning_effort is not None:
            if system is None:
                system = SystemContent()
                messages.insert(0, Message.from_role_and_content(Role.SYSTEM, system))
            system.reasoning_effort = EFFORTS[self.reasoning_effort]
        if self.instructions is not None:
            if developer is None:
                developer = DeveloperContent()
                at = int(messages[0].author.role == Role.SYSTEM)
                messages.insert(at, Message.from_role_and_content(Role.DEVELOPER, developer))
            developer.instructions = self.instructions
        return Conversation(messages=messages)


class Case(NamedTuple):
    """After a call that `tools` can answer, the model goes on."""

    conversation: Conversation
    checks: Sequence[Check]
    tools: Tools = Tools()
    label: str = ""


class Suite(NamedTuple):
    cases: Sequence[Case]
    variants: Sequence[Variant] = (Variant(),)
    runs: int = 1
    max_steps: int = MAX_STEPS
    warnings: Sequence[InputWarning] = ()
    # The dialect and the schemas, where they are not those of the model's encoding.
    options: Mapping[str, Any] = {}
    # Whether a row with no date gets the one that the model's worker gives.
    add_date: bool = True

    @property
    def caveat(self) -> str | None:
        """Why its intervals would claim more than is known."""
        is_greedy = any(variant.sampling.temperature == 0 for variant in self.variants)
        if is_greedy and self.runs > 1 and len(self.cases) == 1:
            return "At temperature 0 every run is much the same, so the interval is too narrow."
        return None

    def with_sampling(self, sampling: Sampling) -> "Suite":
        """These settings overrule those of every variant."""
        variants = [replace(v, sampling=sampling.over(v.sampling)) for v in self.variants]
        return self._replace(variants=variants)

    def to_dict(self) -> dict[str, Any]:
        """The file that `read_suite` reads. Code is that of the first case, for all."""
        tools = self.cases[0].tools
        code = {"tool_code": dict(tools.code), "python_tool": tools.python}
        return {
            EVALUATION_KEY: VERSION,
            **self.options,
            "add_date": self.add_date,
            "runs": self.runs,
            "max_steps": self.max_steps,
            **{key: value for key, value in code.items() if value},
            "tool_seconds": tools.seconds,
            "variants": [
                {key: value for key, value in vars(variant).items() if value is not None}
                | {"sampling": variant.sampling.to_dict()}
                for variant in self.variants
            ],
            "format": "harmony",
            "rows": [
                {
                    "checks": list(map(str, case.checks)),
                    "tool_results": dict(case.tools.results),
                    **case.conversation.to_dict(lossless=True),
                }
                for case in self.cases
            ],
        }


def read_suite(
    rows: Iterable[Row],
    checks: Sequence[Check] = (),
    *,
    shape: str = "auto",
    allow_python: bool = False,
    needs_checks: bool = True,
) -> Suite:
    """A suite from its own file, or from any rows. `checks` are added to those of every row.

    Python in a file is refused unless `allow_python` is set, since evaluating would run it.
    """
    given = list(rows)
    value = given[0].value() if len(given) == 1 else None
    is_own_file = isinstance(value, Mapping) and EVALUATION_KEY in value
    settings, place = Node(value if is_own_file else {}), given[0] if given else None
    try:
        suite = _read_settings(settings)
        shared = [*_checks_in(settings, allow_python), *checks]
        tools = _tools_in(settings, allow_python)
        shape = settings.get("format").optional_text() or shape
        if is_own_file and place:
            # For a line, a row has its number in the list.
            records = (
                record_of(n.take(), at) for at, n in enumerate(settings.get("rows").items(), 1)
            )
            given = [Row(record.text, record.line, f"{place.name}, rows") for record in records]
        cases = []
        warnings: list[InputWarning] = []
        for place in given:
            case, lost = _read_case(place, shape, allow_python)
            own = replace(tools, results={**tools.results, **case.tools.results})
            case = case._replace(checks=[*shared, *case.checks], tools=own)
            if needs_checks and not case.checks:
                raise InputError('it has no check. Give it "checks", or pass --check.')
            cases.append(case)
            warnings += map(place.placed, lost)
    except InputError as error:
        if place is None or isinstance(error, FileError):
            raise
        raise FileError(str(error), place.name, place.line) from None
    if not cases:
        raise InputError("There is no row to run.")
    return suite._replace(cases=cases, warnings=warnings)


def _read_settings(settings: Node) -> Suite:
    version = settings.get(EVALUATION_KEY)
    if version and version.take() != VERSION:
        raise version.error(f"this release reads version {VERSION}, not {version.value!r}.")
    _refuse_others(settings, _SETTINGS)
    shared = _sampling_in(settings)
    variants = [_read_variant(variant, shared) for variant in settings.get("variants").items()]
    if len({variant.name for variant in variants}) < len(variants):
        raise settings.get("variants").error("two have the same name.")
    counts: dict[str, Any] = {}
    for key in ("runs", "max_steps"):
        if count := settings.get(key):
            if type(count.value) is not int or count.value < 1:
                raise count.error("must be a whole number above zero.")
            counts[key] = count.value
    options = {key: settings.get(key).text() for key in _OPTIONS if settings.get(key)}
    suite = Suite((), variants or [Variant(sampling=shared)], **counts)
    return suite._replace(options=options, add_date=_switch(settings.get("add_date"), True))


def _read_variant(variant: Node, shared: Sampling) -> Variant:
    _refuse_others(variant, ("name", "sampling", *_VARIANT_TEXTS))
    texts = {key: variant.get(key).optional_text() for key in _VARIANT_TEXTS}
    return Variant(variant.get("name").text(), sampling=_sampling_in(variant).over(shared), **texts)


def _switch(node: Node, default: bool) -> bool:
    if node and type(node.take()) is not bool:
        raise node.error("must be true or false.")
    return bool(node.value) if node else default


def _refuse_others(node: Node, known: Sequence[str]) -> None:
    if other := next((key for key in node.mapping() if key not in known), None):
        raise node.get(other).error(f"is no setting here. They are {', '.join(known)}.")


def _sampling_in(node: Node) -> Sampling:
    sampling = node.get("sampling")
    return Sampling.from_dict(sampling.mapping()) if sampling.take() else Sampling()


def _read_case(row: Row, shape: str, allow_python: bool) -> tuple[Case, list[InputWarning]]:
    reading = row.read(shape)
    value = row.value()
    columns = Node(value if isinstance(value, Mapping) else {})
    messages = reading.conversation.messages
    # A row of a dataset or a log ends in a reply, in whose place the model is to write.
    while messages and messages[-1].author.role == Role.ASSISTANT:
        messages.pop()
    if not any(message.author.role in (Role.USER, Role.TOOL) for message in messages):
        raise InputError("it has no user message to reply to.")
    label = f"{row.name}, line {row.line}"
    tools = Tools(_results_in(columns))
    case = Case(reading.conversation, _checks_in(columns, allow_python), tools, label)
    return case, [warning for warning in reading.warnings if warning.field not in _OWN_COLUMNS]


def _checks_in(node: Node, allow_python: bool) -> list[Check]:
    written = node.get("checks")
    is_one = isinstance(written.value, str) and not written.value.lstrip().startswith("[")
    checks = [
        Check.parse(item.text()) for item in ([written] if is_one else written.decoded().items())
    ]
    if not allow_python and any(check.runs_code for check in checks):
        raise written.error(f"would run Python from the file. {_UNTRUSTED}")
    return checks


def _tools_in(settings: Node, allow_python: bool) -> Tools:
    code, python, seconds = map(settings.get, ("tool_code", "python_tool", "tool_seconds"))
    if seconds and (type(seconds.take()) not in (int, float) or not seconds.value > 0):
        raise seconds.error("must be a number above zero.")
    if _switch(python, False) and not allow_python:
        raise python.error(f"would run the code that the model writes. {_UNTRUSTED}")
    if not allow_python and code.value:
        raise code.error(f"would run Python from the file. {_UNTRUSTED}")
    bodies = {name: code.get(name).text() for name in (code.mapping() if code else ())}
    return Tools(_results_in(settings), bodies, bool(python.value), seconds.value or Tools.seconds)


def _results_in(node: Node) -> dict[str, str]:
    results = node.get("tool_results").decoded()
    return {name: json_text(results.get(name)) for name in (results.mapping() if results else ())}
