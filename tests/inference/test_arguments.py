import json
import random

import pytest

from harmony.inference.arguments import mend_arguments
from tests.support import EFFORT, SEED


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (' {"a": 1.50} ', ' {"a": 1.50} '),
        ('{"a":["x"]]}', '{"a":["x"]}'),
        ('{"a":"x"],"b":1}', '{"a":"x","b":1}'),
        ('{"a":["x"}', '{"a":["x"]}'),
        ('{"a":[1,],}', '{"a":[1]}'),
        ('{"a":{"b":"]}"', '{"a":{"b":"]}"}}'),
        ('[{"a":1}]', '{"a":1}'),
        ('"{\\"a\\":1}"', '{"a":1}'),
        ('Sure:\n```json\n{"a":"x\ty"}\n```\nDone.', '{"a":"x\\ty"}'),
        (" \n", "{}"),
    ],
)
def test_what_has_one_reading_is_mended(written, meant):
    assert mend_arguments(written) == meant


@pytest.mark.parametrize(
    "written",
    [
        '{"a":"cut',
        '{"a":',
        '{"a":[',
        '{"a":1,',
        '{"a":1} or {"a":2}',
        '{"a":1},"b":2}',
        '"a":{"b":1}}',
        '{"a":[{"x":1],"b":2}',
        "{'a':1}",
        '{"a":1e999}',
        "3",
        "{" * 5000,
    ],
    ids=lambda text: text[:20],
)
def test_what_has_several_readings_or_none_is_not(written):
    assert mend_arguments(written) is None


def test_whatever_comes_out_is_one_json_object():
    chance, mended = random.Random(SEED), 0
    for _ in range(3000 * EFFORT):
        text = list('{"a":[1,{"b":"c\\n"}],"d":null}')
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(text))
            text[at : at + chance.randint(0, 1)] = chance.choice(["", *'{}[],":\\\n x'])
        if (result := mend_arguments("".join(text))) is not None:
            assert isinstance(json.loads(result), dict)
            mended += 1
    assert mended > 300
