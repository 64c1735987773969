import random

import pytest

from harmony.bpe import edits
from harmony.bpe.codec import Codec
from tests import support

ALPHABET = [*"aZ09 \t\n\r/!'é中。，の\u0301\xa0\x1c🦀", "'s", "'LL", "  ", "\n\n"]


@pytest.mark.parametrize("reach", [3, 256])
def test_an_edited_text_gets_the_tokens_that_it_would_afresh(encoding, monkeypatch, reach):
    monkeypatch.setattr(edits, "_REACH", reach)
    monkeypatch.setattr(edits, "_STRIDE", 64)
    codec, chance = Codec(encoding._codec.vocabulary, "pure"), random.Random(support.SEED)
    for number in range(60 * support.EFFORT):
        alphabet = ALPHABET + ["\ud83e", "\udd80"] * (number % 5 == 0)
        text = "".join(chance.choices(alphabet, k=chance.randrange(200)))
        assert codec.remembered[text] == codec.encode_ordinary(text)
        for _ in range(20):
            start = chance.randint(0, len(text))
            end = min(len(text), start + chance.randrange(4))
            inserted = "".join(chance.choices(alphabet, k=chance.randrange(3)))
            old, text = text, text[:start] + inserted + text[end:]
            codec.remember_edit(old, text, (start, len(old) - end))
            assert codec.remembered[text] == codec.encode_ordinary(text)


@pytest.mark.parametrize("sentence", ["Plain words. ", "今天我们去公园，", "[1,2]\n"])
def test_only_the_text_around_an_edit_is_encoded_again(encoding, monkeypatch, sentence):
    codec, old = Codec(encoding._codec.vocabulary, "pure"), sentence * 5000
    new = old[:20_000] + "x" + old[20_000:]
    expected, encode, lengths = encoding.encode(new), codec.encode_ordinary, []
    assert codec.remembered[old]
    monkeypatch.setattr(codec, "encode_ordinary", lambda t: lengths.append(len(t)) or encode(t))
    codec.remember_edit(old, new, (20_000, len(old) - 20_000))
    assert codec.remembered == {new: expected}
    assert sum(lengths) < 600
