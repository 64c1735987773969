"""Every transition of the state machine, as `state: {input: (rule, next state)}`.

Well-formed output only goes round this loop, which is all that `STRICT` holds:

    EXPECT_START --start--> HEADER --message--> CONTENT --stop--> EXPECT_START

There, as in the reference, a token with no transition is text, and text with none is an error.
`RECOVERING` has a transition for every input, with the rules of `harmony.parse.recovery`.
"""

from harmony.errors import HarmonyError
from harmony.parse import recovery
from harmony.parse.header import STRICT_RULES
from harmony.parse.machine import Input, Machine, PendingHeader, StreamState, Table
from harmony.parse.recovery import add_to_header
from harmony.tokens import SPECIAL_IDS, START

EXPECT_START, HEADER, CONTENT = StreamState


def _begin_header(machine: Machine, token: str) -> None:
    machine.header = PendingHeader(machine.position, START)
    machine.position += len(token)


def _spoil_header(machine: Machine, text: str) -> None:
    machine.header.is_broken = True
    add_to_header(machine, text)


def _open_message(machine: Machine, token: str) -> None:
    machine.position += len(token)
    machine.state = EXPECT_START  # Where the reference is left by a bad header.
    if machine.header.is_broken:
        raise HarmonyError("could not decode header")
    reading = machine.read_header(machine.header.text, STRICT_RULES)
    machine.log.open(reading.header, machine.header.start)
    machine.given_role = None


def _add_to_body(machine: Machine, text: str) -> None:
    machine.position += len(text)
    machine.log.append(text)


def _close_message(machine: Machine, stop: str) -> None:
    machine.position += len(stop)
    machine.log.close(SPECIAL_IDS.get(stop), machine.position)


def _refuse_cut_header(_machine: Machine, _text: str) -> None:
    raise HarmonyError("Unexpected EOS while waiting for message header to complete")


def _do_nothing(_machine: Machine, _text: str) -> None:
    pass


STRICT: Table = {
    EXPECT_START: {
        Input.START: (_begin_header, HEADER),
        Input.END_OF_INPUT: (_do_nothing, EXPECT_START),
    },
    HEADER: {
        Input.TEXT: (add_to_header, HEADER),
        Input.CUT_TOKEN: (add_to_header, HEADER),
        Input.BROKEN_TEXT: (_spoil_header, HEADER),
        Input.MESSAGE: (_open_message, CONTENT),
        Input.END_OF_INPUT: (_refuse_cut_header, HEADER),
    },
    CONTENT: {
        Input.TEXT: (_add_to_body, CONTENT),
        Input.CUT_TOKEN: (_add_to_body, CONTENT),
        Input.BROKEN_TEXT: (_add_to_body, CONTENT),
        Input.STOP: (_close_message, EXPECT_START),
        Input.END_OF_INPUT: (_close_message, EXPECT_START),
    },
}

RECOVERING: Table = {
    EXPECT_START: {
        Input.START: (recovery.begin_header, HEADER),
        Input.TEXT: (recovery.assume_start_of_text, HEADER),
        Input.CHANNEL: (recovery.assume_start, HEADER),
        Input.MESSAGE: (recovery.assume_start, HEADER),
        Input.OTHER_TOKEN: (recovery.assume_start, HEADER),
        Input.BROKEN_TEXT: (recovery.report_broken_text, EXPECT_START),
        Input.STOP: (recovery.drop_stray_stop, EXPECT_START),
        Input.CUT_TOKEN: (recovery.drop_cut_token, EXPECT_START),
        Input.END_OF_INPUT: (_do_nothing, EXPECT_START),
    },
    HEADER: {
        Input.TEXT: (recovery.watch_for_prose, HEADER),
        Input.CHANNEL: (add_to_header, HEADER),
        Input.OTHER_TOKEN: (add_to_header, HEADER),
        Input.BROKEN_TEXT: (recovery.report_broken_text, HEADER),
        Input.MESSAGE: (recovery.open_message, CONTENT),
        Input.START: (recovery.break_off_header, HEADER),
        Input.STOP: (recovery.break_off_header, HEADER),
        Input.QUOTED_TOKEN: (recovery.take_header_for_prose, HEADER),
        Input.CUT_TOKEN: (recovery.cut_header_in_token, HEADER),
        Input.END_OF_INPUT: (recovery.break_off_header, HEADER),
        Input.FOUND_BODY: (recovery.open_unmarked_message, CONTENT),
        Input.FOUND_SLIP: (recovery.resume_message, CONTENT),
        Input.FOUND_NOTHING: (recovery.give_up_header, EXPECT_START),
    },
    CONTENT: {
        Input.TEXT: (recovery.add_to_body, CONTENT),
        Input.BROKEN_TEXT: (recovery.report_broken_text, CONTENT),
        Input.STOP: (recovery.close_message, EXPECT_START),
        Input.START: (recovery.begin_header, HEADER),
        Input.CHANNEL: (recovery.judge_token_in_body, CONTENT),
        Input.MESSAGE: (recovery.judge_token_in_body, CONTENT),
        Input.OTHER_TOKEN: (recovery.judge_token_in_body, CONTENT),
        Input.QUOTED_TOKEN: (recovery.keep_quoted_token, CONTENT),
        Input.CUT_TOKEN: (recovery.cut_body_in_token, CONTENT),
        Input.END_OF_INPUT: (recovery.close_cut_message, EXPECT_START),
        Input.FOUND_HEADER: (recovery.suspect_header, HEADER),
        Input.FOUND_END: (recovery.close_message, EXPECT_START),
    },
}
