import random

import pytest

from harmony import (
    DeveloperContent,
    LimitError,
    Message,
    Role,
    ToolDescription,
    schema_to_typescript,
    tool_to_typescript,
)
from tests.render.schemas import random_parameters
from tests.support import EFFORT, SEED, cases, chat, developer

PINNED = {
    "any-of-null": "{\nshelf: number | null,\n}",
    "all-of": "{\njar: {\n    litres: number,\n    label: string,\n    },\n}",
    "ref": "{\njar: {\n    litres: number,\n    },\n}",
    "ref-cycle": "{\nbox: Box,\n}\n\ntype Box = {\nlabel: string,\ninner: Box[],\n};",
    "const": '{\nkind: "pickle",\n}',
    "integer-enum": "{\nsize: 250 | 500,\n}",
    "untyped-enum": '{\nlid: "tin" | "cork",\n}',
    "nullable-enum": '{\nlid: "tin" | "cork" | null,\n}',
    "array-of-enum": '{\nlids: ("tin" | "cork")[],\n}',
    "map": "{\nstock: { [key: string]: number },\n}",
    "multi-line-description": "{\n// Which shelf.\n// Counted from the floor.\nshelf: number,\n}",
}
JAR = {"type": "object", "properties": {"litres": {"type": "number"}}}


def property_text(schema, **definitions):
    parameters = {"type": "object", "properties": {"a": schema}, "$defs": definitions}
    return schema_to_typescript(parameters, "full")[2:-2]


@pytest.mark.parametrize("case", cases("schemas"), ids=lambda case: case["id"])
def test_what_the_reference_drops_is_kept(case):
    text = schema_to_typescript(case["parameters"], "full")
    assert text == PINNED[case["id"]]
    assert all(part in text for part in case["contains"])
    assert text != schema_to_typescript(case["parameters"])


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({**JAR, "type": ["object", "null"]}, "a?: {\n    litres?: number,\n    } | null,"),
        (
            {"type": "array", "items": {"type": "string", "description": "A lid."}},
            "// A lid.\na?: string[],",
        ),
        ({"type": "array", "items": {"type": ["string", "integer"]}}, "a?: (string | number)[],"),
        ({"type": "array", "prefixItems": [{"type": "string"}, {"const": 1}]}, "a?: [string, 1],"),
        ({"type": "object", "additionalProperties": True}, "a?: { [key: string]: any },"),
        ({"type": "string", "enum": ['say "hi"']}, 'a?: "say \\"hi\\"",'),
        (
            {"type": "string", "enum": ["annul", "nullify"], "nullable": True},
            'a?: "annul" | "nullify" | null,',
        ),
        ({"type": "string", "default": "x\ny"}, 'a?: string, // default: "x\\ny"'),
        (
            {"anyOf": [{"const": 1, "description": "One."}, {"const": 2, "description": "Two."}]},
            "a?:\n | 1 // One.\n | 2 // Two.\n,",
        ),
        ({"$ref": "https://example.invalid/jar.json"}, "a?: any,"),
    ],
)
def test_other_forms_are_kept_too(schema, expected):
    assert property_text(schema) == expected


def test_a_definitions_description_is_written_once_above_the_property():
    schema = {"anyOf": [{"$ref": "#/$defs/Jar"}, {"type": "null"}], "description": "Which."}
    assert property_text(schema, Jar={**JAR, "description": "A jar."}) == (
        "// Which.\n// A jar.\na?: {\n    litres?: number,\n    } | null,"
    )


def test_names_are_never_quoted():
    parameters = {"type": "object", "properties": {"shelf-id": {"const": 1}}}
    tool = ToolDescription.new("count-jars", "", parameters)
    assert tool_to_typescript(tool, "full") == "type count-jars = (_: {\nshelf-id?: 1,\n}) => any;"


def test_a_schema_that_the_reference_keeps_whole_is_unchanged():
    chance = random.Random(SEED)
    for _ in range(300 * EFFORT):
        schema = random_parameters(chance, plain=True)
        assert schema_to_typescript(schema, "full") == schema_to_typescript(schema)


def test_tools_share_a_named_type_only_if_it_is_the_same(encoding):
    def tool(name, field):
        node = {"type": "object", "properties": {field: {"$ref": "#/$defs/Node"}}}
        return ToolDescription.new(name, "", {"$ref": "#/$defs/Node", "$defs": {"Node": node}})

    content = DeveloperContent().with_function_tools(
        [tool("a", "x"), tool("b", "x"), tool("c", "y")]
    )
    message = Message.from_role_and_content(Role.DEVELOPER, content)
    assert (
        "type Node = {\nx?: Node,\n};\n\n"
        "type a = (_: Node) => any;\n\ntype b = (_: Node) => any;\n\n"
        "type Node2 = {\ny?: Node2,\n};\n\ntype c = (_: Node2) => any;"
    ) in encoding.decode(encoding.with_options(schemas="full").render(message))


@pytest.mark.parametrize("schemas", ["reference", "full"])
@pytest.mark.parametrize(
    "wrap", [lambda s: {"anyOf": [s]}, lambda s: {"items": s, "type": "array"}]
)
def test_deep_schemas_render_up_to_the_limit_and_are_refused_past_it(schemas, wrap):
    schema = {"const": 1}
    for depth in range(1, 200):
        schema = wrap(schema)
        if depth == 60:
            assert schema_to_typescript(schema, schemas)
    with pytest.raises(LimitError, match="128 levels"):
        schema_to_typescript(schema, schemas)


@pytest.mark.parametrize(
    ("uses", "levels", "phrase"), [(2, 30, "2,000,000 characters"), (1, 5000, "128 levels")]
)
def test_references_that_would_explode_are_refused(uses, levels, phrase):
    definitions = {
        f"d{n}": {
            "type": "object",
            "properties": {name: {"$ref": f"#/$defs/d{n + 1}"} for name in "ab"[:uses]},
        }
        for n in range(levels)
    }
    with pytest.raises(LimitError, match=phrase):
        property_text({"$ref": "#/$defs/d0"}, **definitions)


def fanning_out(levels, description):
    """Each level uses the next twice, so the innermost is written 2 ** levels times."""
    definitions = {f"d{levels}": {"type": "string", "description": description}}
    for level in range(levels):
        inner = {"$ref": f"#/$defs/d{level + 1}"}
        definitions[f"d{level}"] = {"type": "object", "properties": {"a": inner, "b": inner}}
    return {"$ref": "#/$defs/d0", "$defs": definitions}


def test_what_references_may_add_is_bounded_for_a_schema_a_message_and_a_prompt(encoding):
    full = encoding.with_options(schemas="full")
    with pytest.raises(LimitError, match="2,000,000 characters"):
        schema_to_typescript(fanning_out(13, "word " * 2000), "full")
    large = fanning_out(6, "word " * 2000)
    assert schema_to_typescript(large, "full").count("word") == 2000 * 2**6
    crowded = developer(large)
    crowded.content[0].tools["functions"].tools *= 4
    for messages in ([crowded], [developer(large)] * 4):
        with pytest.raises(LimitError, match=r"count_jars.*2,000,000 characters"):
            full.render_conversation(chat(*messages))
    assert len(encoding.render(crowded)) < 200


def test_indentation_counts_towards_the_bound():
    schema = {"type": "string", "description": "\n" * 20_000}
    for _ in range(50):
        schema = {"type": "object", "properties": {"a": schema}}
    with pytest.raises(LimitError, match="2,000,000 characters"):
        schema_to_typescript(schema, "full")
