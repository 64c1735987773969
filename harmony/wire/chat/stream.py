"""What a stream of chunks with `choices` needs, once they are merged."""

from harmony.nesting import Json

# The finish reason of a choice whose stream ended without one.
INCOMPLETE = "incomplete"


def complete(reply: Json) -> None:
    """Put the choices in order, and mark those that were cut."""
    choices = reply.get("choices")
    if not isinstance(choices, list) or not all(isinstance(choice, dict) for choice in choices):
        return
    choices.sort(key=lambda choice: choice["index"])
    for choice in choices:
        if not choice.get("finish_reason"):
            choice["finish_reason"] = INCOMPLETE
