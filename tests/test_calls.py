import pytest

from harmony import SystemContent
from harmony.calls import FREE_TEXT, declared_tools, find_call_fault
from tests.support import call, developer, system

BUILT_IN = system(SystemContent.new().with_browser_tool().with_python_tool())


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (call(), None),
        (call('{"shelf":'), "arguments-not-json"),
        (call('{"shelf":NaN}'), "arguments-not-json"),
        (call("[2]"), "arguments-not-json"),
        (call("{}"), "arguments-break-schema"),
        (call('{"shelf":"two"}'), "arguments-break-schema"),
        (call(tool="count_jars"), "undeclared-tool"),
        (call(tool="browser.click"), "undeclared-tool"),
        (call('{"query":"jars"}', "browser.search"), None),
        (call('{"query":2}', "browser.search"), "arguments-break-schema"),
        (call("print(2)", "python"), None),
    ],
)
def test_a_call_is_judged_by_its_name_its_json_and_its_schema(message, code):
    fault = find_call_fault(message, declared_tools([BUILT_IN, developer()]))
    assert (fault and fault.code) == code


def test_without_tools_only_the_json_is_judged():
    assert find_call_fault(call("{}"), None) is None
    assert find_call_fault(call("{"), None).code == "arguments-not-json"


def test_free_text_needs_no_json_and_an_unreadable_schema_is_no_certain_fault():
    assert find_call_fault(call("*** Patch"), declared_tools([developer(FREE_TEXT)])) is None
    fault = find_call_fault(call(), declared_tools([developer({"$ref": "other.json"})]))
    assert (fault.code, fault.is_certain) == ("arguments-not-checked", False)
