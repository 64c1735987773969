"""What a fresh interpreter sees."""

import json
import sys

import pytest

from harmony import LimitError
from tests.support import developer, run_python


def printed_by(program, *flags, **variables):
    done = run_python(*flags, "-c", program, **variables)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def test_loading_and_rendering_import_only_the_standard_library_and_the_core(tmp_path):
    loaded = printed_by(
        "import json, sys; before = set(sys.modules); import harmony\n"
        "encoding = harmony.load_harmony_encoding()\n"
        "encoding.parse(encoding.render(harmony.Message.from_role_and_content('user', 'é')))\n"
        "print(json.dumps(sorted(set(sys.modules) - before)))",
        HARMONY_CACHE=str(tmp_path / "cache"),
    )
    assert {name.split(".")[0] for name in loaded} - set(sys.stdlib_module_names) == {"harmony"}
    assert not {"socket", "harmony.wire", "harmony.files", "harmony.worker"} & set(loaded)
    assert not (tmp_path / "cache").exists()


def test_without_any_other_package_bad_fields_and_tiktoken_get_clear_errors():
    errors = printed_by(
        "import json, harmony; errors = []\n"
        "for action in (lambda: harmony.Author(role='x'),"
        " lambda: harmony.load_harmony_encoding(tokenizer='tiktoken')):\n"
        "    try: action()\n"
        "    except harmony.HarmonyError as error: errors.append(str(error))\n"
        "harmony.load_harmony_encoding().encode('lots of work ' * 200_000)\n"
        "print(json.dumps(errors))",
        "-S",
    )
    assert "role: Input should be 'user'" in errors[0]
    assert "pip install tiktoken" in errors[1]


def test_the_alias_serves_a_program_written_for_the_reference():
    assert printed_by(
        "import harmony; harmony.alias_openai_harmony()\n"
        "import importlib.util, json; assert importlib.util.find_spec('openai_harmony')\n"
        "from openai_harmony import *\n"
        "encoding = load_harmony_encoding(HarmonyEncodingName.HARMONY_GPT_OSS)\n"
        "assert Message is harmony.Message\n"
        "print(json.dumps(encoding.render(Message.from_role_and_content(Role.USER, 'Hi'))))"
    ) == [200006, 1428, 200008, 12194, 200007]


def test_a_schema_too_deep_for_python_is_refused_without_a_recursion_error(encoding):
    schema = {}
    for _ in range(3000):
        schema = {"items": schema}
    for action in (developer(schema).to_dict, lambda: encoding.render(developer(schema))):
        with pytest.raises(LimitError, match="128 levels"):
            action()
