"""What is to be run: rows with their checks, and variants of the settings."""

import difflib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from harmony.calls import declared_tools, tool_called
from harmony.chat import Conversation, DeveloperContent, Message, Role, SystemContent
from harmony.errors import InputError, InputWarning, check_choice
from harmony.evaluation.agent import MAX_STEPS
from harmony.evaluation.answers import Answer
from harmony.evaluation.benchmarks import choice_prompt
from harmony.evaluation.checks import Check
from harmony.evaluation.tools import Tools
from harmony.events import with_text
from harmony.files.shapes.table import EVALUATION_KEY
from harmony.inference import Sampling
from harmony.parse.recipients import PREFIX
from harmony.wire.requests.declarations import EFFORTS

VERSION = 1
ANSWER_KEY = "right_answer"


@dataclass(frozen=True)
class Variant:
    """Changes to every row. `instructions` take the place of a row's own.

    `model` names another model of the same server, or of the one at the address `server`.
    With `direct`, it goes to the server's own chat API, and nothing is rendered or repaired.
    `api_key_env` names the environment variable that holds the server's key.
    """

    name: str = "default"
    reasoning_effort: str | None = None
    instructions: str | None = None
    sampling: Sampling = field(default_factory=Sampling)
    model: str | None = None
    server: str | None = None
    direct: bool = False
    api_key_env: str | None = None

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
    """After a call that `tools` can answer, the model goes on. `answer` is for `correct`."""

    conversation: Conversation
    checks: Sequence[Check]
    tools: Tools = Tools()
    label: str = ""
    answer: Answer | None = None

    def posed(self, seed: str) -> "Case":
        """As one repeat asks it. Choices that were given as right and wrong get their order."""
        if self.answer is None or not self.answer.is_shuffled:
            return self
        *earlier, question = self.conversation.messages
        answer = self.answer.shuffled(f"{seed} {question.text}")
        asked = with_text(question, choice_prompt(question.text, answer.choices))
        return self._replace(conversation=Conversation(messages=[*earlier, asked]), answer=answer)

    def declares(self, tool: str) -> bool:
        """Whether the conversation has the tool, which is named with `functions.` or without."""
        tools = declared_tools(self.conversation.messages)
        return PREFIX + tool in tools or tool_called(tool, tools) is not None

    def with_declared_answers(self) -> "Case":
        """Without the results and code for tools that it lacks."""
        tools = self.tools
        results = {name: text for name, text in tools.results.items() if self.declares(name)}
        code = {name: text for name, text in tools.code.items() if self.declares(name)}
        return self._replace(tools=replace(tools, results=results, code=code))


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
    # How many of the file's rows could not be scored fairly, by the reason.
    left_out: Mapping[str, int] = {}

    def validate(self) -> None:
        """Refuse what could never fail or never be used, such as a misspelt tool.

        What every row has need fit only one of them, since the rows of a log differ in their tools.
        """
        uses = Counter(use for case in self.cases for use in set(_uses_of_tools(case)))
        met = set()
        for case in self.cases:
            if case.answer is None and any(check.needs_answer for check in case.checks):
                problem = 'the check "correct" needs a row that has an answer.'
                raise InputError(problem, place=case.label)
            for use in _uses_of_tools(case):
                is_shared = uses[use] == len(self.cases)
                if (is_shared and use in met) or case.declares(use.tool):
                    met.add(use)
                elif not is_shared:
                    raise _undeclared(use, [case], case.label)
        for use in uses:
            if use not in met:
                raise _undeclared(use, self.cases, None)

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
                {key: value for key, value in vars(variant).items() if value not in (None, False)}
                | {"sampling": variant.sampling.to_dict()}
                for variant in self.variants
            ],
            "format": "harmony",
            "rows": [
                {
                    "checks": list(map(str, case.checks)),
                    "tool_results": dict(case.tools.results),
                    **({ANSWER_KEY: asdict(case.answer)} if case.answer else {}),
                    **case.conversation.to_dict(lossless=True),
                }
                for case in self.cases
            ],
        }


class _Use(NamedTuple):
    where: str
    tool: str


def _uses_of_tools(case: Case) -> Iterator[_Use]:
    for check in case.checks:
        if check.tool:
            yield _Use(f'the check "{check}"', check.tool)
    yield from (_Use("tool_results", name) for name in case.tools.results)
    yield from (_Use("tool_code", name) for name in case.tools.code)


def _undeclared(use: _Use, cases: Collection[Case], place: str | None) -> InputError:
    tools = (declared_tools(case.conversation.messages).values() for case in cases)
    names = sorted({tool.name for declared in tools for tool in declared})
    close = difflib.get_close_matches(use.tool, names, n=1)
    return InputError(
        f'{use.where} names the tool "{use.tool}", which is not declared.',
        place=place,
        remedy=f'Did you mean "{close[0]}"?' if close else "Declare it, or correct the name.",
    )
