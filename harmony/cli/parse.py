"""`harmony parse`"""

import argparse
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator

from harmony.calls import Tool, declared_tools
from harmony.chat import Message, Role, TextContent
from harmony.chat.message import is_call
from harmony.cli.options import add_encoding_options, encoding_from
from harmony.cli.streams import (
    add_file_argument,
    add_format_option,
    names_in,
    note,
    note_shapes,
    paint,
    read_file,
    write,
    write_json,
)
from harmony.files import FileError, Output, decode_text, read_conversation, read_outputs
from harmony.files.output import OUTPUT_FORMATS, is_request_log, stream_outputs
from harmony.files.paths import RowSource, files_at, name_of
from harmony.lint.checks import answer_findings, call_findings, tools_of_output
from harmony.openai import to_chat_completion, to_response
from harmony.parse import Diagnostic, ParseResult
from harmony.parse.recipients import DeclaredTools

_OPENAI_SHAPES = {"chat": to_chat_completion, "responses": to_response}
_START_LENGTH = 256


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_argument(
        parser, "model output or a prompt, as text, token ids, a log or a saved reply"
    )
    parser.add_argument("--json", action="store_true", help="print messages and diagnostics")
    parser.add_argument("--openai", choices=_OPENAI_SHAPES, help="print an OpenAI reply instead")
    parser.add_argument(
        "--tools",
        action="append",
        default=[],
        metavar="NAME,...",
        help="the declared tools, so that damaged names can be resolved",
    )
    parser.add_argument(
        "--request",
        metavar="FILE",
        help="the request that this answers, whose tools and response format it must fit",
    )
    parser.add_argument(
        "--role",
        choices=[role.value for role in Role],
        type=str.lower,
        default="assistant",
        help="whose message the output continues (default: assistant)",
    )
    parser.add_argument(
        "--strict", action="store_true", help="exit with 1 if there was a repair or a fault"
    )
    parser.add_argument(
        "--raw", action="store_true", help="take the text as it stands, escapes and all"
    )
    add_format_option(parser, OUTPUT_FORMATS)
    # A prompt is only read here, so its tools may have been written in either way.
    add_encoding_options(parser, schemas="auto")


def run(args: argparse.Namespace) -> int:
    encoding = encoding_from(args)
    tool_names = names_in(args.tools)
    given_request = _request_in(args.request)
    shapes: Counter[str] = Counter()
    has_findings = False
    unchecked_calls = 0
    for output in _outputs_at(args):
        if output.error:
            note(str(output.error))
            has_findings = True
            continue
        for warning in output.warnings:
            note(f"warning: {output.label}: {warning}" if output.label else f"warning: {warning}")
        shapes[output.shape] += 1
        request = given_request or list(output.request)
        known_names = (*tool_names, *declared_tools(request))
        result = encoding.parse(output.value, Role(args.role), tools=known_names)
        declared = tools_of_output(result.messages, request)
        result.diagnostics += _faults(result, _with_names(declared, tool_names), request)
        if declared is None:
            unchecked_calls += sum(is_call(m.author.role, m.recipient) for m in result.messages)
        if args.strict and result.diagnostics:
            has_findings = True
        _print(result, output.label, args)
    if unchecked_calls:
        note("No call was checked against its tool's schema. For that, give --request FILE.")
    note_shapes(name_of(args.file), shapes)
    return int(has_findings)


def _request_in(file: str | None) -> list[Message]:
    if file is None:
        return []
    data, name = read_file(file)
    return read_conversation(data, name, on_warning=lambda lost: note(f"warning: {lost}")).messages


def _with_names(declared: dict[str, Tool] | None, names: tuple[str, ...]) -> dict[str, Tool] | None:
    """The declared tools, and those of which only the name is known."""
    if not names:
        return declared
    tools = {name: Tool(name) for name in DeclaredTools(names).recipients}
    if "python" in names:
        tools["python"] = Tool("python", is_built_in=True)
    return tools | (declared or {})


def _faults(
    result: ParseResult, tools: dict[str, Tool] | None, request: list[Message]
) -> list[Diagnostic]:
    """The calls and the answer that no client could use, judged as `lint` judges them."""
    messages = result.messages
    findings = [*call_findings(messages, tools), *answer_findings(messages, request + messages)]
    faults = []
    for finding in findings:
        start, end = result.spans[finding.message_index or 0]
        faults.append(Diagnostic(finding.code, finding.message, start, end, finding.message_index))
    return faults


def _print(result: ParseResult, label: str, args: argparse.Namespace) -> None:
    if args.openai:
        write_json(_OPENAI_SHAPES[args.openai](result))
    elif args.json:
        source = {"source": label} if label else {}
        write_json(result.to_dict() | source)
    else:
        if label:
            write(paint(f"== {label}", "cyan") + "\n")
        _show(result)


def _outputs_at(args: argparse.Namespace) -> Iterator[Output]:
    files = files_at(args.file)
    for file in files:
        for output in _outputs_in(file, args):
            places = [name_of(file), output.label] if len(files) > 1 else [output.label]
            yield output._replace(label=", ".join(filter(None, places)))


def _outputs_in(file: str, args: argparse.Namespace) -> Iterable[Output]:
    if os.path.isfile(file) and not args.raw and args.format != "text":
        with open(file, "rb") as stream:
            start = stream.read(_START_LENGTH)
        if is_request_log(start):
            return stream_outputs(RowSource([file]))
    data, name = read_file(file)
    if args.raw:
        return [Output(decode_text(data, name), "text")]
    outputs = read_outputs(data, name, args.format)
    if outputs == [Output("", "text")]:
        raise FileError("it is empty.", name)
    return outputs


def _show(result: ParseResult) -> None:
    blocks = [_message(message) for message in result.messages]
    if result.diagnostics:
        blocks.append("".join(map(_diagnostic, result.diagnostics)))
    write("\n".join(blocks) or "No messages.\n")


def _message(message: Message) -> str:
    labels = (
        message.author.role.value,
        message.author.name,
        message.channel,
        message.recipient and f"to={message.recipient}",
        message.content_type,
    )
    body = "".join(
        part.text
        if isinstance(part, TextContent)
        else json.dumps(part.to_dict(), indent=2, ensure_ascii=False)
        for part in message.content
    )
    heading = paint(f"[{' '.join(filter(None, labels))}]", "bold")
    shown = paint(body, "dim") if message.channel == "analysis" else paint(body)
    return f"{heading}\n{shown}\n"


def _diagnostic(diagnostic: Diagnostic) -> str:
    place = f"character {diagnostic.start}"
    if diagnostic.message_index is not None:
        place = f"messages[{diagnostic.message_index}], {place}"
    return f"{paint(diagnostic.code, 'yellow')} ({place}): {paint(diagnostic.message)}\n"
