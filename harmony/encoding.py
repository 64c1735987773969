"""`HarmonyEncoding`: one front over tokenising, rendering and parsing."""

from collections.abc import Callable, Collection, Iterable, Sequence
from collections.abc import Set as AbstractSet
from enum import Enum
from functools import cached_property
from typing import Any, Literal

from harmony import tokens as ids
from harmony.bpe import Vocabulary
from harmony.bpe.codec import Codec
from harmony.bpe.vocabulary import as_list, find_specials
from harmony.chat import Conversation, Message, Role
from harmony.chat.message import is_call
from harmony.errors import InputError, check_choice
from harmony.parse import ParseResult, StreamableParser
from harmony.parse.recipients import Tools
from harmony.parse.result import parse_whole
from harmony.render.history import last_turn_start, reasoning_before, reference_cutoff
from harmony.render.message import MessageRenderer
from harmony.render.options import (
    DIALECTS,
    PROMPT_MODES,
    SCHEMA_OPTIONS,
    RenderConversationConfig,
    RenderOptions,
)
from harmony.render.prompt import (
    MessageSpan,
    RenderedPrompt,
    end_with_return,
    loss_mask,
    render_messages,
)
from harmony.render.tools import Style
from harmony.tokens import FormattingToken

_KEEP_ALL = RenderConversationConfig(auto_drop_analysis=False)


class HarmonyEncodingName(str, Enum):
    HARMONY_GPT_OSS = "HarmonyGptOss"

    def __str__(self) -> str:
        return str(self.value)


class HarmonyEncoding:
    """Made by `load_harmony_encoding`. Threads may share one, and it pickles as its options."""

    name = HarmonyEncodingName.HARMONY_GPT_OSS.value
    tokenizer_name = ids.TOKENIZER_NAME
    n_ctx = ids.N_CTX
    max_action_length = ids.MAX_ACTION_LENGTH
    max_message_tokens = ids.N_CTX - ids.MAX_ACTION_LENGTH

    def __init__(
        self,
        vocabulary: Vocabulary,
        tokenizer: str,
        restore: Callable[..., "HarmonyEncoding"],
    ) -> None:
        self._codec = Codec(vocabulary, tokenizer)
        self._restore = restore
        self._style = Style()
        self._renderer = MessageRenderer(self._codec.remembered, self._style)

    @property
    def dialect(self) -> str:
        return self._style.dialect

    @property
    def schemas(self) -> str:
        return self._style.schemas

    def with_options(
        self, *, dialect: str | None = None, schemas: str | None = None
    ) -> "HarmonyEncoding":
        """An encoding with other options, which shares this one's vocabulary and caches."""
        dialect = check_choice("dialect", dialect or self.dialect, DIALECTS)
        schemas = check_choice("schemas", schemas or self.schemas, SCHEMA_OPTIONS)
        return self._with_style(self._style._replace(dialect=dialect, schemas=schemas))

    def _with_style(self, style: Style) -> "HarmonyEncoding":
        other = object.__new__(type(self))
        other._codec = self._codec
        other._restore = self._restore
        other._style = style
        other._renderer = MessageRenderer(self._codec.remembered, style)
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restore, (self._codec.tokenizer_kind, *self._style)

    def __repr__(self) -> str:
        return f"<HarmonyEncoding {self.name} dialect={self.dialect!r} schemas={self.schemas!r}>"

    def render(self, message: Message, render_options: RenderOptions | None = None) -> list[int]:
        """One message."""
        has_functions = bool(render_options and render_options.conversation_has_function_tools)
        tokens: list[int] = []
        (message,), _ = self._arrange([message], "completion", _KEEP_ALL)
        self._renderer.append(tokens, message, has_functions)
        return tokens

    def render_conversation(
        self, conversation: Conversation, config: RenderConversationConfig | None = None
    ) -> list[int]:
        """The messages, and nothing after them."""
        messages, dropped = self._arrange(_messages_of(conversation), "conversation", config)
        tokens = render_messages(self._renderer, messages, dropped)
        if self._style.rules.has_template_history:
            end_with_return(tokens, messages)
        return tokens

    def render_conversation_for_completion(
        self,
        conversation: Conversation,
        next_turn_role: Role,
        config: RenderConversationConfig | None = None,
    ) -> list[int]:
        """The messages, then the start of one by `next_turn_role`."""
        messages, dropped = self._arrange(_messages_of(conversation), "completion", config)
        tokens = render_messages(self._renderer, messages, dropped)
        tokens += self._renderer.opening(next_turn_role)
        return tokens

    def render_conversation_for_training(
        self, conversation: Conversation, config: RenderConversationConfig | None = None
    ) -> list[int]:
        """The messages, with a closing answer ended by `<|return|>`."""
        tokens = self.render_conversation(conversation, config)
        end_with_return(tokens, conversation.messages)
        return tokens

    def render_conversation_for_prefill(
        self, conversation: Conversation, config: RenderConversationConfig | None = None
    ) -> list[int]:
        """The messages, with the last, the assistant's, left open for the model to finish."""
        return self.render_prompt(conversation, "prefill", config=config).tokens

    def render_with_mask(
        self, conversation: Conversation, config: RenderConversationConfig | None = None
    ) -> tuple[list[int], list[int]]:
        """Tokens for training, with the last turn's reasoning, and 1 on each that is taught."""
        prompt = self.render_prompt(conversation, "training", config=config)
        return prompt.tokens, prompt.mask

    def render_prompt(
        self,
        conversation: Conversation,
        mode: str = "completion",
        *,
        config: RenderConversationConfig | None = None,
    ) -> RenderedPrompt:
        """Tokens with their text, the span of each message and the loss mask.

        `mode` is "completion", "training", "prefill" or "conversation".
        """
        check_choice("mode", mode, PROMPT_MODES)
        messages = _messages_of(conversation)
        if mode == "prefill" and (not messages or messages[-1].author.role != Role.ASSISTANT):
            raise InputError("To prefill, end the conversation with an assistant message.")
        messages, dropped = self._arrange(messages, mode, config)
        spans: list[MessageSpan] = []
        tokens = render_messages(self._renderer, messages, dropped, spans)
        opening = self._renderer.opening(Role.ASSISTANT)
        if mode == "completion":
            tokens += opening
        elif mode == "training" or (
            mode == "conversation" and self._style.rules.has_template_history
        ):
            end_with_return(tokens, messages)
        elif mode == "prefill":
            del tokens[-1]
            spans[-1] = spans[-1]._replace(end=len(tokens))
        mask = loss_mask(messages, spans, len(tokens), len(opening))
        return RenderedPrompt(tokens, spans, mask, self.decode)

    def render_next_turn(self, tokens: Iterable[int], messages: Iterable[Message]) -> list[int]:
        """A prompt with its sampled completion, then `messages`, then `<|start|>assistant`.

        No token is rendered again, so a trainer's or a server's prefix holds. A completion that
        was cut short is closed, and a last `<|return|>` becomes `<|end|>`.
        """
        so_far = list(as_list(tokens))
        added = list(messages)
        if not so_far:
            raise InputError("render_next_turn needs the tokens of a prompt and its completion.")
        if not all(isinstance(message, Message) for message in added):
            raise InputError(
                "render_next_turn takes Message objects. Make one with Message.from_dict."
            )
        find_specials(so_far, 0)  # Refuses an id outside the vocabulary.
        if so_far[-1] == ids.RETURN:
            so_far[-1] = ids.END
        elif so_far[-1] not in ids.STOP_TOKENS:
            so_far += self._closing(so_far)
        conversation = Conversation(messages=added)
        return so_far + self.render_conversation_for_completion(
            conversation, Role.ASSISTANT, _KEEP_ALL
        )

    def _closing(self, tokens: list[int]) -> list[int]:
        """The tokens that close a last message that was cut short."""
        ends = (at + 1 for at in reversed(range(len(tokens))) if tokens[at] in ids.STOP_TOKENS)
        last = tokens[next(ends, 0) :]
        starts = [at for at, token in enumerate(last) if token == ids.START]
        if ids.MESSAGE not in last[starts[-1] if starts else 0 :]:
            word = {ids.START: "assistant", ids.CHANNEL: "analysis"}.get(last[-1], "")
            return [*self.encode(word), ids.MESSAGE, ids.END]
        open_messages = self.parse(last).messages[-1:]
        return [
            ids.CALL if any(is_call(m.author.role, m.recipient) for m in open_messages) else ids.END
        ]

    def _arrange(
        self, messages: list[Message], mode: str, config: RenderConversationConfig | None
    ) -> tuple[list[Message], set[int]]:
        """The messages as this dialect writes them, and the indexes of those that it drops."""
        drops = config is None or config.auto_drop_analysis
        drops = drops and not self._style.keeps_old_reasoning
        if self._style.rules.has_template_history:
            from harmony.render import template

            return template.arrange(messages, mode, self._style, may_drop=drops)
        if not drops:
            cutoff = 0
        elif mode == "training":
            cutoff = last_turn_start(messages)
        else:
            cutoff = reference_cutoff(messages[:-1] if mode == "prefill" else messages)
        return messages, reasoning_before(messages, cutoff)

    def parse(
        self,
        text_or_tokens: str | Iterable[int],
        role: Role | None = Role.ASSISTANT,
        *,
        tools: Tools | None = None,
    ) -> ParseResult:
        """Read model output, or a whole prompt, repairing and reporting what is malformed.

        `tools`, as names or descriptions, lets damaged tool names be resolved.
        """
        return parse_whole(self, text_or_tokens, role, tools)

    def parse_messages_from_completion_tokens(
        self,
        tokens: Sequence[int],
        role: Role | None = None,
        *,
        strict: bool = True,
        tools: Tools | None = None,
    ) -> list[Message]:
        parser = StreamableParser(self, role, strict=strict, tools=tools)
        parser.feed(tokens)
        return parser.process_eos().messages

    def encode(
        self,
        text: str,
        *,
        allowed_special: Literal["all"] | AbstractSet[str] = frozenset(),
        disallowed_special: Literal["all"] | Collection[str] = "all",
    ) -> list[int]:
        """Text to tokens. Text that spells a special token is an error, unless it is in
        `allowed_special` (it becomes that token) or not in `disallowed_special` (it stays text).
        """
        return self._codec.encode(text, allowed_special, disallowed_special)

    def decode_bytes(self, tokens: Iterable[int]) -> bytes:
        return self._codec.vocabulary.decode_bytes(tokens)

    def decode(self, tokens: Iterable[int], errors: str = "replace") -> str:
        """Tokens to text. By default, bytes that are not UTF-8 become U+FFFD."""
        return self.decode_bytes(tokens).decode("utf-8", errors)

    def decode_utf8(self, tokens: Iterable[int]) -> str:
        """Tokens to text, or a `HarmonyError` if their bytes are not UTF-8."""
        return self._codec.decode_utf8(tokens)

    @cached_property
    def special_tokens_set(self) -> set[str]:
        return set(ids.SPECIAL_IDS)

    def is_special_token(self, token: int) -> bool:
        return token in ids.SPELLINGS

    @property
    def formatting_tokens(self) -> dict[str, str]:
        """The spelling of each token that the format names, by its name: `start`, `call`, ..."""
        return {token.name.lower(): token.value for token in FormattingToken}

    def formatting_token_id(self, token: FormattingToken | str) -> int:
        """The id of a formatting token, given as a member, a name or a spelling."""
        name = check_choice("token", token.strip("<|>"), tuple(self.formatting_tokens))
        return FormattingToken[name.upper()].id

    def stop_tokens(self) -> list[int]:
        """The tokens that end a message."""
        return list(ids.STOP_TOKENS)

    def stop_tokens_for_assistant_actions(self) -> list[int]:
        """The tokens at which sampling should stop: an answer's end, and a call's."""
        return list(ids.ACTION_STOP_TOKENS)


def _messages_of(conversation: Conversation) -> list[Message]:
    try:
        return conversation.messages
    except AttributeError:
        raise InputError(
            f"Expected a Conversation, not {type(conversation).__name__}. Make one with "
            "Conversation.from_messages(...) or from_openai(...)."
        ) from None
