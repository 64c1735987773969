"""gpt-oss's tokenizer as Transformers has it, made from our vocabulary without a download."""

from importlib.util import find_spec
from pathlib import Path

from harmony.tokens import SPELLINGS
from harmony.vocab import bundled_path
from harmony.vocab.formats import read_tokens

# o200k's, as tiktoken publishes it.
_LETTERS = (r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]")
_SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
PATTERN = "|".join(
    [
        rf"[^\r\n\p{{L}}\p{{N}}]?{_LETTERS[0]}*{_LETTERS[1]}+{_SUFFIX}",
        rf"[^\r\n\p{{L}}\p{{N}}]?{_LETTERS[0]}+{_LETTERS[1]}*{_SUFFIX}",
        r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    ]
)


def trl_template(name="gptoss"):
    folder = Path(find_spec("trl").origin).parent / "chat_templates"
    return (folder / f"{name}.jinja").read_text(encoding="utf-8")


def ranks_and_merges():
    """The vocabulary in GPT-2's spelling of bytes, and every pair that makes a token, in order."""
    from transformers.convert_slow_tokenizer import bytes_to_unicode

    tokens = read_tokens(bundled_path().read_bytes())
    alphabet = bytes_to_unicode()
    ranks = {token.translate(alphabet): rank for rank, token in enumerate(tokens)}
    merges = [
        pair
        for token in ranks
        for pair in sorted(
            (
                (token[:cut], token[cut:])
                for cut in range(1, len(token))
                if token[:cut] in ranks and token[cut:] in ranks
            ),
            key=lambda pair: (ranks[pair[0]], ranks[pair[1]]),
        )
    ]
    return ranks, merges


def gpt_oss_tokenizer():
    from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    ranks, merges = ranks_and_merges()
    inner = Tokenizer(models.BPE(ranks, merges, ignore_merges=True))
    inner.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(PATTERN), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    inner.decoder = decoders.ByteLevel()
    inner.add_special_tokens(list(SPELLINGS.values())[:21])
    return PreTrainedTokenizerFast(
        tokenizer_object=inner,
        eos_token="<|return|>",
        pad_token="<|endoftext|>",
        chat_template=trl_template(),
    )
