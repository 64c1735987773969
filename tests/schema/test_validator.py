"""What cannot be checked never passes for a fit."""

import importlib.util

import pytest

from harmony.schema.checkable import find_unchecked
from harmony.schema.validator import find_fault

needs_regex = pytest.mark.skipif(
    not importlib.util.find_spec("regex"), reason="this Python has only the standard library"
)
REMOTE = {"$ref": "https://example.com/jar.json"}


def chain(length):
    definitions = {str(n): {"$ref": f"#/$defs/{n + 1}"} for n in range(length)}
    return {"$ref": "#/$defs/0", "$defs": definitions | {str(length): {"type": "string"}}}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"$ref": "#city", "$defs": {"c": {"$anchor": "city", "type": "string"}}}, "Oslo", 5),
        ({"$ref": "#n", "properties": {"a": {"items": {"$anchor": "n", "minimum": 1}}}}, 1, 0),
        ({"pattern": r"^\d+$"}, "12", "12\n"),
        ({"pattern": r"^[$]\$$"}, "$$", "$"),
        ({"minimum": 1, "exclusiveMinimum": True}, 2, 1),
        ({"dependencies": {"a": ["b"], "c": {"maxProperties": 1}}}, {"c": 1}, {"a": 1}),
        ({"type": "string", "enum": None, "required": None}, "a", 1),
        (chain(50), "a", 1),
    ],
)
def test_a_schema_is_checked(schema, good, bad):
    assert find_unchecked(schema) is None
    assert find_fault(schema, good) is None
    assert find_fault(schema, bad).is_certain


@pytest.mark.parametrize(
    "schema",
    [
        REMOTE,
        {"$ref": "#/$defs/missing"},
        {"$dynamicRef": "#node"},
        {"pattern": "("},
        {"pattern": "(" * 20_000 + ")" * 20_000},
        {"pattern": "((a{999}){999}){999}"},
        {"minLength": "3"},
        {"type": "str"},
        {"not": REMOTE},
        {"if": REMOTE, "then": False},
        {"anyOf": [{"type": "null"}, REMOTE]},
        {"oneOf": [{"type": "string"}, REMOTE]},
        chain(3000),
    ],
    ids=lambda schema: str(schema)[:30],
)
def test_what_cannot_be_checked_says_so(schema):
    assert find_unchecked(schema)
    fault = find_fault(schema, "Oslo")
    assert not fault.is_certain
    assert "could not be checked" in str(fault)


def test_a_keyword_that_cannot_be_read_leaves_the_others_in_force():
    assert (
        str(find_fault({"pattern": "(", "maxLength": 2}, "Oslo"))
        == "the value must be at most 2 characters long"
    )
    assert find_fault({"anyOf": [REMOTE, {"type": "string"}]}, "Oslo") is None


def test_a_long_chain_is_found_in_whatever_order_it_is_reached():
    schema = chain(3000)
    schema["allOf"] = [{"$ref": f"#/$defs/{n}"} for n in range(2950, 0, -50)]
    assert "nests more than" in find_unchecked(schema)


@needs_regex
def test_unicode_classes_are_checked():
    schema = {"pattern": r"^\p{Nd}+$"}
    assert find_fault(schema, "٣4") is None
    assert find_fault(schema, "Oslo").is_certain


@needs_regex
def test_patterns_that_would_take_for_ever_share_one_time_limit():
    fault = find_fault({"items": {"pattern": "^(a|aa)+$"}}, ["a" * n + "!" for n in range(90, 999)])
    assert "takes too long" in str(fault)
