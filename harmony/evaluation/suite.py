"""What is to be run: rows with their checks, and variants of the settings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from harmony.chat import Conversation, DeveloperContent, Message, Role, SystemContent
from harmony.errors import InputError, InputWarning, check_choice
from harmony.evaluation.checks import Check
from harmony.files import FileError, Row
from harmony.files.records import record_of
from harmony.inference import Sampling
from harmony.openai.declarations import EFFORTS
from harmony.openai.history import json_text
from harmony.openai.node import Node

VERSION_KEY = "harmony_eval"
VERSION = 1

_OWN_COLUMNS = ("checks", "tool_results")
_SETTINGS = (VERSION_KEY, "rows", "variants", "sampling", "runs", "max_steps", *_OWN_COLUMNS)


@dataclass(frozen=True)
class Variant:
    """Changes to every row. `instructions` take the place of a row's own."""

    name: str = "default"
    reasoning_effort: str | None = None
    instructions: str | None = None
    sampling: Sampling = field(default_factory=Sampling)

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
    """A call to a tool in `tool_results` gets that result, and the model goes on."""

    conversation: Conversation
    checks: Sequence[Check]
    tool_results: Mapping[str, str] = {}
    label: str = ""


class Suite(NamedTuple):
    cases: Sequence[Case]
    variants: Sequence[Variant] = (Variant(),)
    runs: int = 1
    max_steps: int = 8
    warnings: Sequence[InputWarning] = ()

    def with_sampling(self, sampling: Sampling) -> "Suite":
        """These settings overrule those of every variant."""
        variants = [replace(v, sampling=sampling.over(v.sampling)) for v in self.variants]
        return self._replace(variants=variants)


def read_suite(
    rows: Iterable[Row],
    checks: Sequence[Check] = (),
    *,
    shape: str = "auto",
    allow_python: bool = False,
) -> Suite:
    """A suite from its own file, or from any rows. `checks` are added to those of every row.

    Python in a file is refused unless `allow_python` is set, since checking would run it.
    """
    given = list(rows)
    value = given[0].value() if len(given) == 1 else None
    is_own_file = isinstance(value, Mapping) and VERSION_KEY in value
    settings, place = Node(value if is_own_file else {}), given[0] if given else None
    try:
        suite = _read_settings(settings)
        shared = [*_checks_in(settings, allow_python), *checks]
        results = _results_in(settings)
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
            case = case._replace(
                checks=[*shared, *case.checks], tool_results=results | dict(case.tool_results)
            )
            if not case.checks:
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
    version = settings.get(VERSION_KEY)
    if version and version.take() != VERSION:
        raise version.error(f"this release reads version {VERSION}, not {version.value}.")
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
    return Suite((), variants or [Variant(sampling=shared)], **counts)


def _read_variant(variant: Node, shared: Sampling) -> Variant:
    _refuse_others(variant, ("name", "reasoning_effort", "instructions", "sampling"))
    return Variant(
        variant.get("name").text(),
        variant.get("reasoning_effort").optional_text(),
        variant.get("instructions").optional_text(),
        _sampling_in(variant).over(shared),
    )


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
    case = Case(
        reading.conversation, _checks_in(columns, allow_python), _results_in(columns), label
    )
    return case, [warning for warning in reading.warnings if warning.field not in _OWN_COLUMNS]


def _checks_in(node: Node, allow_python: bool) -> list[Check]:
    written = node.get("checks")
    is_one = isinstance(written.value, str) and not written.value.lstrip().startswith("[")
    checks = [
        Check.parse(item.text()) for item in ([written] if is_one else written.decoded().items())
    ]
    if not allow_python and any(check.runs_code for check in checks):
        raise written.error("would run Python from the file. If you trust it, pass --allow-python.")
    return checks


def _results_in(node: Node) -> dict[str, str]:
    results = node.get("tool_results").decoded()
    return {name: json_text(results.get(name)) for name in (results.mapping() if results else ())}
