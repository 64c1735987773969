"""Ways to feed the parser, and what a client makes of the messages."""

from harmony import MessageEnd, MessageStart, Role, StreamableParser, TextDelta

TOOLS = ["count_jars", "label_jar"]


def summary(messages):
    def is_call(message):
        return message.author.role == Role.ASSISTANT and message.recipient not in (
            None,
            "assistant",
        )

    def text_on(*channels):
        own = [m for m in messages if m.author.role == Role.ASSISTANT and not is_call(m)]
        return "".join(m.text for m in own if m.channel in channels)

    return {
        "reasoning": text_on("analysis"),
        "answer": text_on("final", "commentary", None),
        "calls": [[message.recipient, message.text] for message in messages if is_call(message)],
    }


def streamed(encoding, pieces, tools=TOOLS, role=Role.ASSISTANT):
    """Messages and diagnostics, having checked that the events tell the same story."""
    parser = StreamableParser(encoding, role, strict=False, tools=tools)
    events = [event for piece in pieces for event in parser.feed(piece)] + parser.finish()
    told, start, text = [], None, ""
    for event in events:
        assert event.index == len(told)
        assert (start is None) == isinstance(event, MessageStart)
        if isinstance(event, MessageStart):
            start, text = event, ""
        elif isinstance(event, TextDelta):
            assert event.text
            text += event.text
        else:
            assert isinstance(event, MessageEnd)
            message = event.message
            for field in ("author", "channel", "recipient", "content_type"):
                assert getattr(start, field) == getattr(message, field)
            assert text == message.text
            told.append(message)
            start = None
    assert start is None
    assert told == parser.messages
    return parser.messages, parser.diagnostics


def processed(encoding, tokens, tools=TOOLS):
    parser = StreamableParser(encoding, Role.ASSISTANT, strict=False, tools=tools)
    for token in tokens:
        parser.process(token)
    parser.process_eos()
    return parser.messages, parser.diagnostics
