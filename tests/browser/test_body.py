"""harmony.js reads a body as a saved file is read, whole or cut anywhere."""

import pytest

from harmony import InputError
from harmony.browser.page.body import BodyReader
from harmony.files import read_output
from tests.browser.samples import RAW_OUTPUT, RAW_STREAMS


def read(*pieces):
    reader = BodyReader()
    output = [found for piece in pieces for found in reader.feed(piece, is_last=False)]
    return "".join([*output, *reader.feed("", is_last=True)])


@pytest.mark.parametrize("layout", RAW_STREAMS)
def test_every_layout_gives_what_its_saved_file_gives(layout):
    # The page's TextDecoder has taken off a byte order mark by now.
    body = RAW_STREAMS[layout].removeprefix("\ufeff")
    assert read_output(RAW_STREAMS[layout].encode()) == RAW_OUTPUT
    assert read(*body) == RAW_OUTPUT
    for at in range(len(body)):
        assert read(body[:at], body[at:]) == RAW_OUTPUT


@pytest.mark.parametrize("body", [RAW_OUTPUT, '{"city": "Oslo"}\n', "data science", ": a smile"])
def test_a_body_that_is_the_output_itself_is_left_as_it_is(body):
    assert read(body) == read(*body) == body


@pytest.mark.parametrize(
    ("last", "said"),
    [('{"error": {"message": "Out of memory"}}', "Out of memory"), ('{"choi', "line 3")],
)
def test_an_error_or_a_cut_record_is_never_taken_for_the_end(last, said):
    with pytest.raises(InputError, match=said):
        read(f'data: {{"choices": [{{"text": "Hi"}}]}}\n\ndata: {last}')
