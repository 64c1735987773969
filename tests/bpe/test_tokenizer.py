import random
import re
from itertools import chain, pairwise

import pytest

from harmony.bpe import match, merge, pure
from harmony.bpe.memo import TokenMemo
from harmony.bpe.seams import JoinableCharacters
from harmony.bpe.split import _shapes, split
from harmony.tokens import FIRST_SPECIAL
from tests import support


def test_tokens_do_not_depend_on_the_hosts_unicode_version(encoding):
    assert (
        support.digest(encoding.encode(support.unicode_sample())) == support.UNICODE_SAMPLE_DIGEST
    )


def test_blocks_and_the_ascii_pattern_cut_as_the_general_pattern_does():
    chance = random.Random(support.SEED)
    alphabet = [*"aZ09 \t\n\r/!'", "'s", "'LL", "  ", "\x1c"]
    table, pattern = _shapes()
    for rare in ([], ["é", "Я", "ſ", "²", "\xa0"], ["é", "中", "\u0301", "\xa0"]):
        for _ in range(40 * support.EFFORT):
            text = "".join(chance.choices(alphabet * 40 + rare, k=1500))
            pieces = list(chain.from_iterable(split(text)))
            assert "".join(pieces) == text
            shapes = [piece.translate(table) for piece in pieces]
            assert shapes == pattern.findall(text.translate(table))


@pytest.mark.parametrize("alphabet", ["a", " ", "ab", "etaoin", "-=*", "\xe7\x9a\x84"])
def test_every_way_of_merging_gives_one_result(encoding, alphabet):
    ranks = encoding._codec.vocabulary.ranks
    piece = "".join(random.Random(support.SEED).choices(alphabet, k=2500))
    expected = merge._merge_by_scanning(piece, ranks)
    assert merge._merge_by_heap(piece, ranks) == expected
    assert merge._merge_by_windows(piece, ranks) == expected


def test_a_window_whose_seam_does_not_hold_is_merged_again_as_a_whole():
    # Ranks fall towards the right, so the piece's last pair decides how all the others pair up.
    letters = [chr(0x100 + n) for n in range(1501)]
    ranks = {letter: 9000 + n for n, letter in enumerate(letters)}
    ranks |= {letters[n] + letters[n + 1]: 2000 - n for n in range(1500)}
    piece = "".join(letters)
    assert merge._merge_by_windows(piece, ranks) is None
    assert merge.merge(piece, ranks) == [ranks[p] for p in merge._merge_by_scanning(piece, ranks)]


@pytest.mark.parametrize("character", ["a", " ", "7", "🦀", "я", "哈"])
def test_a_very_long_run_of_one_character_comes_back_whole(encoding, character):
    text = character * 300_000
    assert encoding.decode(encoding.encode(text)) == text


def test_no_seam_lies_inside_a_token(encoding):
    vocabulary = encoding._codec.vocabulary
    joinable_after = JoinableCharacters()
    for token in (text.encode("latin-1") for text in vocabulary.ranks if not text.isascii()):
        lead = next(at for at, byte in enumerate(token + b" ") if byte & 0xC0 != 0x80)
        completed = (b"", b"\xe4\xb8", b"\xe4", b"\xf0")[lead] + token + b"\xa0" * 3
        for left, right in pairwise(completed.decode(errors="ignore")):
            assert joinable_after[left] is None or right in joinable_after[left], token
    assert "我" not in joinable_after["天"]


@pytest.mark.slow
def test_every_token_is_merged_from_two_of_lower_rank_as_matching_needs(encoding):
    trees = match._Trees(encoding._codec.vocabulary)
    assert all(trees[token][2] is not None for token in range(256, FIRST_SPECIAL))


@pytest.mark.parametrize(
    "letters", ["а-я", "\u0900-\u097f", "\u0e00-\u0e7f", "ა-ჰ", "ぁ-ヿ", "一-龥", "가-힣", "^ -~"]
)
def test_matching_and_cutting_at_seams_give_what_merging_does(encoding, monkeypatch, letters):
    monkeypatch.setattr(match, "_STEMS_KEPT", 500)
    vocabulary = encoding._codec.vocabulary
    tokenizer = pure.PureTokenizer(vocabulary)
    spelt = "\0".join(vocabulary.spellings).encode("latin-1").decode(errors="ignore")
    words = re.findall(f" ?[{letters}]+", spelt.replace("\0", "!"))
    chance = random.Random(support.SEED)
    text = "".join(chance.choices([*words, *"🦀👍🏽\u200d\ufe0f，"], k=3000 * support.EFFORT))
    pieces = (piece.encode().decode("latin-1") for block in split(text) for piece in block)
    expected = [token for piece in pieces for token in merge.merge(piece, vocabulary.ranks)]
    assert tokenizer.encode(text) == expected


def test_a_memo_stays_within_its_budget():
    memo = TokenMemo(lambda text: [len(text)], budget=1000)
    assert [memo["x" * size] for size in range(1200)] == [[size] for size in range(1200)]
    assert sum(map(len, memo)) <= 1000
