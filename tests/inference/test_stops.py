import random

from harmony.inference.stops import StopScanner


def scan(stops, pieces):
    scanner = StopScanner(stops)
    return "".join(map(scanner.feed, pieces)) + scanner.flush(), scanner.found is not None


def test_text_is_held_only_while_it_may_begin_a_stop_string():
    scanner = StopScanner(["END"])
    assert [scanner.feed(piece) for piece in ("a E", "N", "d E", "ND b")] == ["a ", "", "ENd ", ""]
    assert scanner.found is not None


def test_the_result_is_the_same_however_the_text_is_cut():
    chance = random.Random(0)

    def word(longest):
        return "".join(chance.choices("abc", k=chance.randint(1, longest)))

    for _ in range(2000):
        stops, pieces = [word(5), word(4)], [word(4) for _ in range(5)]
        text = "".join(pieces)
        kept, stopped = scan(stops, pieces)
        assert (kept, stopped) == scan(stops, [text]) == scan(stops, text)
        assert stopped == any(stop in text for stop in stops)
        assert text.startswith(kept)
        assert text.startswith(tuple(stops), len(kept)) if stopped else kept == text
