"""Text to tokens and back, special tokens included."""

from collections.abc import Collection, Iterable
from collections.abc import Set as AbstractSet
from typing import Literal, NoReturn

from harmony.bpe.choice import make_tokenizer
from harmony.bpe.edits import retokenise
from harmony.bpe.memo import TokenMemo
from harmony.bpe.vocabulary import Vocabulary, as_list
from harmony.errors import HarmonyError, InputError
from harmony.limits import check_input_size
from harmony.tokens import SPECIAL_IDS, find_special_tokens

# Characters: about four of the longest conversations that a gpt-oss model can take.
_TEXT_BUDGET = 2_000_000


class Codec:
    def __init__(self, vocabulary: Vocabulary, tokenizer_kind: str) -> None:
        self.vocabulary = vocabulary
        self.tokenizer_kind = tokenizer_kind
        self.remembered = TokenMemo(self.encode_ordinary, _TEXT_BUDGET)
        self._tokenizer = make_tokenizer(tokenizer_kind, vocabulary)

    def encode_ordinary(self, text: str) -> list[int]:
        check_input_size(len(text), "The text", "characters")
        return self._tokenizer.encode(mend_surrogates(text))

    def remember_edit(self, old: str, new: str, kept: tuple[int, int]) -> None:
        """Spare `remembered` most of `new`, which has `kept` characters of `old` at its ends."""
        tokens = self.remembered.get(old)
        if tokens is not None and len(new) <= _TEXT_BUDGET and mend_surrogates(old) is old:
            edited = retokenise(
                old, as_list(tokens), new, kept, self.encode_ordinary, self.vocabulary
            )
            self.remembered.replace(old, new, edited)

    def encode(
        self,
        text: str,
        allowed: Literal["all"] | AbstractSet[str],
        disallowed: Literal["all"] | Collection[str],
    ) -> list[int]:
        check_input_size(len(text), "The text", "characters")
        if disallowed != "all" and (found := [word for word in disallowed if word in text]):
            raise_disallowed_special_token(min(found, key=text.index))
        tokens: list[int] = []
        start = 0
        for special in find_special_tokens(text):
            if allowed == "all" or special[0] in allowed:
                tokens += self.encode_ordinary(text[start : special.start()])
                tokens.append(SPECIAL_IDS[special[0]])
                start = special.end()
            elif disallowed == "all":
                raise_disallowed_special_token(special[0])
        rest = self.encode_ordinary(text[start:])
        return tokens + rest if tokens else rest

    def decode_utf8(self, tokens: Iterable[int]) -> str:
        try:
            return self.vocabulary.decode_bytes(tokens).decode()
        except InputError as error:
            raise InputError(f"Could not decode tokens: Invalid token error: {error}") from None
        except UnicodeDecodeError as error:
            fault = (
                "incomplete utf-8 byte sequence"
                if error.reason == "unexpected end of data"
                else f"invalid utf-8 sequence of {error.end - error.start} bytes"
            )
            raise HarmonyError(
                f"Could not decode tokens: Invalid utf-8 sequence: {fault} from index {error.start}"
            ) from None


def raise_disallowed_special_token(token: str) -> NoReturn:
    raise HarmonyError(
        f"Encountered text corresponding to disallowed special token {token!r}.\n"
        f"To make it that token, pass allowed_special={{{token!r}}}. "
        "To keep it as text, pass disallowed_special=()."
    )


def mend_surrogates(text: str) -> str:
    """Join surrogate pairs, and replace a lone half, which UTF-8 cannot hold, with U+FFFD."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text
