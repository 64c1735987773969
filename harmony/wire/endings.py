"""What the reason that a server gives for ending a reply means."""

from typing import Literal

Ending = Literal["stop", "length", "content_filter", "error"]

_REASONS: dict[Ending, tuple[str, ...]] = {
    "stop": (
        *("stop", "tool_calls", "function_call", "eos", "eos_token", "stop_sequence"),
        *("end_turn", "tool_use", "pause_turn", "complete", "completed"),
    ),
    "length": (
        *("length", "max_tokens", "max_output_tokens", "model_length"),
        *("model_context_window_exceeded", "incomplete"),
    ),
    "content_filter": ("content_filter", "content_filtered", "guardrail_intervened", "refusal"),
}
_ENDINGS = {reason: ending for ending, reasons in _REASONS.items() for reason in reasons}


def ending_of(reason: object) -> Ending:
    """Only a reason that is known to be good counts as one.

    Servers keep adding ways to fail, such as vLLM's `abort` and `repetition`, and half an answer
    must never pass for a finished one.
    """
    return _ENDINGS.get(str(reason).lower(), "error")
