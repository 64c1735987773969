"""A request's top-level fields. They check what comes in, and they make the OpenAPI document.

A field is read, or harmless and ignored, or accepted only with the value that changes nothing.
What lies inside a field is checked by the code that reads it.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

from harmony.events import Notice
from harmony.inference.errors import BadRequestError
from harmony.inference.sampling import RANGES
from harmony.nesting import Json
from harmony.schema.validator import find_fault

MAX_CHOICES = 16
MAX_UNKNOWN_FIELDS = 32

TEXT = {"type": "string"}
FLAG = {"type": "boolean"}
OBJECT = {"type": "object"}
MODEL = TEXT | {"description": "A name from /v1/models. Left out, the worker's model."}
CHOICES = {"type": "integer", "minimum": 1, "maximum": MAX_CHOICES}
TOP_LOGPROBS = {"type": "integer", "minimum": 0, "maximum": 20}
SAMPLING = {name: allowed.to_schema() for name, allowed in RANGES.items()}
SAMPLING["top_k"]["minimum"] = -1  # vLLM's way to keep every token.
STOP = {"type": ["string", "array"], "items": TEXT}
HARMLESS = frozenset(
    {"cache_control", "client_metadata", "metadata", "parallel_tool_calls", "prediction"}
    | {"prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "safety_identifier"}
    | {"service_tier", "store", "stream_options", "user"}
)
# Fields of other APIs and servers that would change the reply. Where we do not read one, the
# client would get something other than it asked for, so a warning is not enough.
_CHANGE_THE_REPLY = frozenset(
    # What the model is told.
    {"messages", "input", "prompt", "system", "instructions", "conversation", "documents"}
    | {"previous_response_id", "chat_template", "chat_template_kwargs", "continue_final_message"}
    # Tools.
    | {"functions", "function_call", "mcp_servers", "container", "web_search_options", "plugins"}
    # The form of the answer.
    | {"response_format", "text", "output_format", "output_config", "format", "json_schema"}
    | {"grammar", "structured_outputs", "guided_json", "guided_regex", "guided_choice"}
    | {"guided_grammar", "audio", "modalities", "verbosity", "echo", "suffix"}
    # Reasoning.
    | {"reasoning", "reasoning_effort", "thinking", "think", "thinking_token_budget"}
    # Sampling, and where it stops.
    | {"n", "best_of", "logit_bias", "logprobs", "top_logprobs", "prompt_logprobs", "bad_words"}
    | {"allowed_token_ids", "typical_p", "top_a", "mirostat", "repeat_penalty", "options"}
    | {"max_completion_tokens", "max_output_tokens", "max_new_tokens", "n_predict", "min_tokens"}
    | {"stop", "stop_sequences", "stop_token_ids", "ignore_eos", "return_token_ids"}
)


def shaped(*required: str, **properties: Any) -> Json:
    """The schema of an object."""
    return {"type": "object", "properties": properties, "required": list(required)}


def list_of(item: Json) -> Json:
    return {"type": "array", "items": item}


FUNCTION = {
    "name": {"type": "string", "pattern": "^[A-Za-z0-9_-]{1,64}$"},
    "description": TEXT,
    "parameters": OBJECT,
    "strict": FLAG,
}
FORMAT = shaped("type", type={"enum": ["text", "json_object", "json_schema"]})
TOOL_CHOICE = {"type": ["string", "object"], "examples": ["auto", "none", "required"]}
VERBOSITY = {"enum": ["low", "medium", "high"]}
MESSAGES = {"minItems": 1} | list_of(
    shaped(
        "role",
        role={"enum": ["system", "developer", "user", "assistant", "tool"]},
        content={
            "type": ["string", "array", "null"],
            "items": shaped("type", type=TEXT, text=TEXT),
        },
    )
)


def refusal(code: str, name: str, message: str) -> BadRequestError:
    error = BadRequestError(message, code, 400)
    error.field = name[:100]
    return error


def unsupported(name: str, remark: str = "") -> BadRequestError:
    message = f"{name:.100} is not supported by this worker{remark}."
    return refusal("unsupported_parameter", name, message)


@dataclass(frozen=True)
class Fields:
    """The top-level fields of one route."""

    # Those that are read.
    schemas: Mapping[str, Json]
    required: Sequence[str] = ()
    harmless: frozenset[str] = HARMLESS
    # Those that are accepted with one value.
    neutral: Json = field(default_factory=dict)
    # Agents add fields with each release, so the APIs that they speak only warn of a new one.
    warns_of_unknown: bool = False

    def check(self, body: Json) -> list[Notice]:
        """Raise for a field that cannot be obeyed, and give a warning for each that is ignored."""
        warnings: list[Notice] = []
        for name, value in body.items():
            if name in self.schemas:
                _check_value(name, self.schemas[name], value)
            elif name in self.neutral:
                if value != self.neutral[name]:
                    raise unsupported(name, f", except as {self.neutral[name]!r}")
            elif name not in self.harmless:
                if len(warnings) == MAX_UNKNOWN_FIELDS:
                    raise unsupported(name, f", nor are {MAX_UNKNOWN_FIELDS} other fields")
                warnings.append(self._ignore(name))
        for name in self.required:
            if name not in body:
                raise refusal("missing_parameter", name, f"{name} is required.")
        return warnings

    def known(self, body: Json) -> Json:
        """The fields that are read. One that was ignored with a warning must have no effect."""
        return {name: value for name, value in body.items() if name in self.schemas}

    def to_schema(self) -> Json:
        properties: Json = {name: {} for name in sorted(self.harmless)}
        properties |= {name: {"const": value} for name, value in self.neutral.items()}
        properties |= self.schemas
        return shaped(*self.required, **properties) | {
            "additionalProperties": self.warns_of_unknown
        }

    def _ignore(self, name: str) -> Notice:
        """The warning for an unknown field, unless it must be refused."""
        if not self.warns_of_unknown or name in _CHANGE_THE_REPLY:
            raise unsupported(name)
        for known in (*self.schemas, *self.neutral):
            if _is_misspelling(name, known):
                raise unsupported(name, f'. It looks like a misspelling of "{known}"')
        message = f"The field {name!r:.100} is unknown here, and was ignored."
        return Notice("unknown-field", message, is_repair=False)


def _check_value(name: str, schema: Json, value: object) -> None:
    """Only the value's outside: its reader has better words for what is wrong inside it."""
    outside = {key: rule for key, rule in schema.items() if key not in ("items", "properties")}
    fault = find_fault(outside, value)
    if fault:
        raise refusal("invalid_value", name, f"{name}{fault.path} {fault.problem}.")


def _is_misspelling(written: str, known: str) -> bool:
    """The same but for case and punctuation, or with one letter wrong, missing, extra or moved."""
    written = re.sub(r"[\W_]", "", written[:100].lower())
    known = known.replace("_", "")
    if len(known) < 4:  # Any short word is close to these.
        return written == known
    shared = sum(
        block.size for block in SequenceMatcher(None, written, known).get_matching_blocks()
    )
    return len(written) + len(known) - 2 * shared <= 2
