import pytest

from harmony import InputError, Role, Rollout
from harmony.tokens import END, RETURN
from tests.support import chat, developer, result, system, user

START = chat(system(), developer(), user("How many jars?"))
THINK = "<|channel|>analysis<|message|>Hm 🦀.<|end|><|start|>assistant"
# Neither the header's order nor its bare name is as we would render it.
CALL = THINK + '<|channel|>commentary to=count_jars<|message|>{"shelf": 2}<|call|>'
ANSWER = THINK + "<|channel|>final<|message|>Three.<|return|>"


def sampled(encoding, text):
    """With one word cut into letters, as no tokenizer would cut it."""
    head, _, tail = text.partition("Hm")
    letters = [token for letter in "Hm" for token in encoding.encode(letter)]
    return (
        encoding.encode(head, allowed_special="all")
        + letters
        + encoding.encode(tail, allowed_special="all")
    )


def prompt_of(encoding):
    return encoding.render_conversation_for_completion(START, Role.ASSISTANT)


@pytest.mark.parametrize("dialect", ["reference", "oss", "template"])
def test_the_next_turn_follows_the_very_tokens_that_were_sampled(encoding, dialect):
    encoding = encoding.with_options(dialect=dialect)
    tokens = prompt_of(encoding) + sampled(encoding, CALL)
    before = tokens.copy()
    after = encoding.render(result()) + encoding.encode("<|start|>assistant", allowed_special="all")
    assert encoding.render_next_turn(tokens, [result()]) == before + after
    assert tokens == before


def test_a_last_return_becomes_an_end(encoding):
    tokens = prompt_of(encoding) + sampled(encoding, ANSWER)
    assert encoding.render_next_turn(tokens, [user("Sure?")])[: len(tokens)] == [*tokens[:-1], END]


@pytest.mark.parametrize("output", [CALL, ANSWER])
def test_a_completion_that_is_cut_anywhere_is_closed_and_kept(encoding, output):
    prompt, completion = prompt_of(encoding), sampled(encoding, output)
    for length in range(len(completion)):
        tokens = prompt + completion[:length]
        following = encoding.render_next_turn(tokens, [user("Go on.")])
        assert following[: len(tokens)] == tokens
        messages = encoding.parse_messages_from_completion_tokens(following[:-2])
        assert messages[-1] == user("Go on.")
    closing = encoding.decode(following[len(tokens) :])
    assert closing.startswith("<|call|>" if output == CALL else "<|end|>")


def test_a_rollout_keeps_tokens_mask_and_logprobs_in_step(encoding):
    rollout = Rollout(encoding, START)
    call, answer = sampled(encoding, CALL), sampled(encoding, ANSWER)
    first_prompt = rollout.tokens
    reply = rollout.add_completion(
        call, [-1.0] * len(call), sampled=[False] + [True] * (len(call) - 1)
    )
    assert reply.messages[-1].recipient == "functions.count_jars"
    for message in (result(), user("Sure?")):
        assert rollout.add_messages([message]) == rollout.tokens
        assert rollout.add_completion(answer, [-2.0] * len(answer)).messages[-1].text == "Three."
    steps = list(zip(rollout.tokens, rollout.mask, rollout.logprobs, strict=True))
    assert [token for token, bit, _ in steps if bit] == call[1:] + answer[:-1] + answer
    assert all(bool(bit) == bool(logprob) for _, bit, logprob in steps)
    assert (rollout.tokens.count(RETURN), first_prompt) == (1, prompt_of(encoding))


def test_bad_input_is_refused_and_changes_nothing(encoding):
    rollout = Rollout(encoding, prompt_of(encoding))
    for action in (
        lambda: rollout.add_completion([1, 2], [-1.0]),
        lambda: rollout.add_completion([-100]),
        lambda: rollout.add_messages([{"role": "user", "content": "Hi"}]),
        lambda: encoding.render_next_turn([], []),
    ):
        with pytest.raises(InputError):
            action()
    assert rollout.tokens == prompt_of(encoding)
