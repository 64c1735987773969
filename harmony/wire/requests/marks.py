"""The fields with which people and programs say that a row or a message must not be learnt."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from harmony.errors import InputError
from harmony.wire.endings import ending_of
from harmony.wire.requests.node import Node

UNDERSTOOD = "true, false, 1 or 0"

# A table turns booleans into text, and a column with gaps turns whole numbers into floats.
_FLAGS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}


class _Mark(NamedTuple):
    # The value that says "learn this". None where programs disagree on what a value means.
    teaches_when: bool | None = True
    # Whether the name has other uses too. It is then a mark only if it is true or false.
    has_other_uses: bool = False


_ANYWHERE = {
    "weight": _Mark(),  # OpenAI's fine-tuning files.
    "sample_weight": _Mark(),
    "train": _Mark(),  # Axolotl, as is the next.
    "training": _Mark(),
    "trainable": _Mark(),
    "loss_scale": _Mark(),  # ms-swift.
    "masked": _Mark(teaches_when=False),  # torchtune.
    "correct": _Mark(has_other_uses=True),
    "is_correct": _Mark(has_other_uses=True),
    "rejected": _Mark(teaches_when=False, has_other_uses=True),
}
_OF_A_ROW = {**_ANYWHERE, "loss": _Mark(has_other_uses=True)}
_OF_A_MESSAGE = {
    **_ANYWHERE,
    "loss": _Mark(),  # ms-swift.
    "loss_mask": _Mark(),
    "step_loss_mask": _Mark(),
    "label": _Mark(),
    "mask": _Mark(teaches_when=None),
    "train_detail": _Mark(teaches_when=None),  # Axolotl's marks on parts of a text.
    "training_detail": _Mark(teaches_when=None),
}
ROW_MARKS = frozenset(_OF_A_ROW)
MESSAGE_MARKS = frozenset(_OF_A_MESSAGE)

# Where servers say why a reply ended. vLLM has two, and puts the stop token in the last.
REASON_FIELDS = ("finish_reason", "done_reason", "stopReason", "stop_reason")
_UNFINISHED_STATUSES = ("incomplete", "in_progress", "failed", "cancelled")
ANY_OF_A_MESSAGE = MESSAGE_MARKS | {*REASON_FIELDS, "status", "prefix", "partial"}


def flag_of(value: object) -> bool | None:
    """None for a value that says neither true nor false."""
    if not isinstance(value, str | int | float):
        return None
    return _FLAGS.get(str(value).strip().lower())


def is_row_taught(row: Node, objections: list[InputError]) -> bool:
    """Whether no mark says otherwise. One that cannot be read adds an error to `objections`."""
    return _is_taught(row, _OF_A_ROW, objections)


def is_message_taught(message: Node, objections: list[InputError]) -> bool:
    """As `is_row_taught`, for the marks of one message."""
    return _is_taught(message, _OF_A_MESSAGE, objections)


def unfinished_reason(fields: Mapping[str, Any]) -> str | None:
    """The server's word for why a reply or message is not whole, or None if nothing says so."""
    for key in REASON_FIELDS:
        reason = fields.get(key)
        if reason and isinstance(reason, str):
            return None if ending_of(reason) == "stop" else reason
    status = fields.get("status")
    return status if status in _UNFINISHED_STATUSES else None


def was_cut(fields: Mapping[str, Any]) -> bool:
    """Whether a saved message was cut short, or is only the start of one, for the model to end."""
    is_prefill = fields.get("prefix") is True or fields.get("partial") is True
    return is_prefill or unfinished_reason(fields) is not None


def _is_taught(node: Node, marks: Mapping[str, _Mark], objections: list[InputError]) -> bool:
    is_taught = True
    for key, value in node.mapping().items():
        if key not in marks or value is None:
            continue
        mark = marks[key]
        if mark.has_other_uses and str(value).lower() not in ("true", "false"):
            continue
        flag = flag_of(value)
        if mark.teaches_when is None:
            problem = 'this mark is not understood. Use "weight": 0 on a message not to teach it.'
            objections.append(node.get(key).error(problem))
        elif flag is None:
            problem = f"must be {UNDERSTOOD}: a token is either taught or not."
            objections.append(node.get(key).error(problem))
        else:
            node.get(key).take()
            is_taught = is_taught and flag == mark.teaches_when
    return is_taught
