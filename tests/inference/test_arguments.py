import argparse
import inspect
import json
import logging
import random
import re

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
        ('```json\n{"a":"x\ty"}\n```\n', '{"a":"x\\ty"}'),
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
        '{"a":1]2}',
        '{"a":1,"a":2}',
        'Leave out the first: {"a":1}',
        "find . -name '*.tmp' -exec rm {} +",
        "```python\n{}\n```",
        '[{"a":1},{"a":2}]',
        "{" * 5000,
    ],
    ids=lambda text: text[:20],
)
def test_what_has_several_readings_or_none_is_not(written):
    assert mend_arguments(written) is None


VALUE = re.compile(r"[^\W_]+")
DAMAGE = ["", *'{}[],":\\\n x7']
JSON_BODY = '{"a":[1,{"b":"c d"}],"e":null,"f":{},"g":25}'
OTHER_BODIES = [
    "counts = {}\nfor word in words:\n    counts[word] = 1",
    'print(json.dumps({"shelf": 2}))',
    "find . -type f -exec grep -l jar {} \\;",
    "awk '{print $1}' jars.txt | xargs -I {} echo {}",
    '*** Begin Patch\n*** Update File: a.json\n-{"a": 1}\n+{"a": 2}\n*** End Patch',
    'Count every shelf but this one: {"shelf": 2}',
    '{"shelf": 2} and then shelf 3',
    '```json\n{"shelf": 2}\n```\nOr shelf 3.',
]


def assert_nothing_is_lost(written):
    """Each word and number of the text is in the arguments that a client reads, and in order."""
    mended = mend_arguments(written)
    if mended is None or mended == written:
        return False
    arguments = json.loads(mended, parse_int=str, parse_float=str)
    assert isinstance(arguments, dict)
    as_read = json.dumps(arguments, ensure_ascii=False)
    unfenced = written.strip().removeprefix("```json")

    def words(text):
        return VALUE.findall(re.sub(r"\\[bfnrt]", " ", text.replace("\\\\", " ")))

    assert words(as_read) == words(unfenced), written
    return True


def test_a_mended_call_holds_every_value_that_the_model_wrote():
    chance = random.Random(SEED)
    mended = 0
    for _ in range(6000 * EFFORT):
        text = list(chance.choice([JSON_BODY, JSON_BODY, chance.choice(OTHER_BODIES)]))
        for _ in range(chance.choice([0, 1, 1, 1, 2, 3])):
            at = chance.randrange(len(text))
            text[at : at + chance.randint(0, 1)] = chance.choice(DAMAGE)
        mended += assert_nothing_is_lost("".join(text))
    assert mended > 100


def test_no_function_of_the_standard_library_is_taken_for_arguments():
    bodies = [
        inspect.getsource(function)
        for module in (argparse, inspect, logging)
        for _, function in inspect.getmembers(module, inspect.isfunction)
    ]
    assert sum("{" in body for body in bodies) > 10
    assert [body for body in bodies if mend_arguments(body) is not None] == []
