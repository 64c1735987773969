"""`Rollout`: the tokens of an episode for reinforcement learning, exactly as they were sampled."""

from collections.abc import Iterable

from harmony.bpe.vocabulary import as_list
from harmony.chat import Conversation, Message, Role
from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError
from harmony.parse import ParseResult
from harmony.parse.recipients import Tools
from harmony.render.history import namespaces_of
from harmony.tokens import RETURN


class Rollout:
    """`tokens`, `mask` and `logprobs` always have one length. Where the model did not sample the
    token, the mask is 0 and the logprob 0.0.

        rollout = Rollout(encoding, conversation)
        reply = rollout.add_completion(*sample(rollout.tokens))
        rollout.add_messages([result])

    `tools` lets the parser resolve damaged names; by default they are the conversation's.
    """

    def __init__(
        self,
        encoding: HarmonyEncoding,
        prompt: Conversation | Iterable[int],
        *,
        tools: Tools | None = None,
    ) -> None:
        self.encoding = encoding
        if isinstance(prompt, Conversation):
            if tools is None:
                tools = [namespace for _, namespace in namespaces_of(prompt.messages)]
            prompt = encoding.render_conversation_for_completion(prompt, Role.ASSISTANT)
        self.tokens: list[int] = list(as_list(prompt))
        self.mask: list[int] = [0] * len(self.tokens)
        self.logprobs: list[float] = [0.0] * len(self.tokens)
        self.prompt_length = len(self.tokens)
        self._tools = [tools] if isinstance(tools, str) else list(tools or ())
        self._turn_start = len(self.tokens)

    def add_completion(
        self,
        tokens: Iterable[int],
        logprobs: Iterable[float] | None = None,
        *,
        sampled: Iterable[bool] | None = None,
    ) -> ParseResult:
        """Add what the model wrote, stop token included, and parse its turn so far.

        `sampled` is false for each token that the server forced.
        """
        ids = as_list(tokens)
        scores = [0.0] * len(ids) if logprobs is None else list(map(float, logprobs))
        mask = [1] * len(ids) if sampled is None else [int(bool(flag)) for flag in sampled]
        for name, values in (("logprobs", scores), ("sampled", mask)):
            if len(values) != len(ids):
                raise InputError(f"There are {len(ids)} tokens, but {len(values)} {name} values.")
        parsed = self.encoding.parse(self.tokens[self._turn_start :] + ids, tools=self._tools)
        # New lists, since the caller may still hold the prompt that it sampled from.
        self.tokens = self.tokens + ids
        self.mask = self.mask + mask
        self.logprobs = self.logprobs + [s if m else 0.0 for s, m in zip(scores, mask, strict=True)]
        return parsed

    def add_messages(self, messages: Iterable[Message]) -> list[int]:
        """Add tools' results or the user's next message. Returns the prompt to sample from."""
        tokens = self.encoding.render_next_turn(self.tokens, messages)
        # A last `<|return|>` has become `<|end|>`, which the model did not sample.
        kept = len(self.tokens)
        if self.tokens[-1] == RETURN:
            kept -= 1
        self.mask = self.mask[:kept] + [0] * (len(tokens) - kept)
        self.logprobs = self.logprobs[:kept] + [0.0] * (len(tokens) - kept)
        self.tokens = tokens
        self._turn_start = len(tokens)
        return tokens

    def __repr__(self) -> str:
        return f"<Rollout of {len(self.tokens)} tokens, {sum(self.mask)} of them sampled>"
