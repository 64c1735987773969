"""Our validator beside the `jsonschema` package, on random schemas and values."""

import random

import jsonschema

from harmony.schema.validator import find_fault
from tests.support import EFFORT, SEED

ATOMS = [None, True, False, 0, 1, 2.0, 2.5, -3, "", "a", "ab1", "🦀"]
TYPES = ["object", "array", "string", "integer", "number", "boolean", "null"]


def value(chance, depth=2):
    match chance.randrange(4) if depth else 0:
        case 2:
            return [value(chance, depth - 1) for _ in range(chance.randrange(4))]
        case 3:
            return {
                key: value(chance, depth - 1) for key in chance.sample("abc", chance.randrange(4))
            }
    return chance.choice(ATOMS)


def schema(chance, depth=2):
    def inner():
        return schema(chance, depth - 1) if depth else chance.random() < 0.8

    sized = [
        f"{end}{what}"
        for end in ("min", "max")
        for what in ("Length", "Items", "Properties", "imum")
    ]
    makers = {
        **dict.fromkeys(
            [*sized, "exclusiveMinimum", "exclusiveMaximum"], lambda: chance.randrange(3)
        ),
        **dict.fromkeys(
            ["items", "additionalProperties", "not", "if", "then", "else", "contains"], inner
        ),
        **dict.fromkeys(["unevaluatedProperties", "unevaluatedItems", "propertyNames"], inner),
        **dict.fromkeys(["minContains", "maxContains"], lambda: chance.randrange(3)),
        "dependentSchemas": lambda: {"a": inner()},
        **dict.fromkeys(["anyOf", "oneOf", "allOf", "prefixItems"], lambda: [inner(), inner()]),
        "type": lambda: chance.sample(TYPES, 3),
        "enum": lambda: [value(chance, 1) for _ in range(4)],
        "const": lambda: value(chance, 1),
        "required": lambda: chance.sample("abc", 1),
        "dependentRequired": lambda: {"a": ["b"]},
        "properties": lambda: {"a": inner(), "b": {"$ref": "#"}},
        "patternProperties": lambda: {"^[bc]": inner()},
        "pattern": lambda: r"^\w+\d$",
        "multipleOf": lambda: chance.choice([2, 0.5]),
        "uniqueItems": lambda: True,
    }
    return {keyword: makers[keyword]() for keyword in chance.sample(sorted(makers), 3)}


def test_it_agrees_with_jsonschema():
    chance, verdicts = random.Random(SEED), []
    for _ in range(1200 * EFFORT):
        rules = schema(chance)
        theirs = jsonschema.Draft202012Validator(rules)
        for sample in (value(chance) for _ in range(8)):
            verdicts.append(theirs.is_valid(sample))
            assert (find_fault(rules, sample) is None) == verdicts[-1], (rules, sample)
    assert 0.2 < sum(verdicts) / len(verdicts) < 0.8


def test_a_fault_names_its_place_and_references_that_fan_out_cost_little():
    rules = {"properties": {"jars": {"items": {"$ref": "#/$defs/0"}}}}
    rules["$defs"] = {
        str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"} for _ in "ab"]} for n in range(60)
    }
    rules["$defs"]["60"] = {"maximum": 2}
    assert str(find_fault(rules, {"jars": [1, 3]})) == "jars[1] must be at most 2"
