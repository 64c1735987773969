from harmony.site.messages import GENERATED, write_typescript


def test_the_pages_types_are_those_that_python_declares():
    assert GENERATED.read_text(encoding="utf-8") == write_typescript(), (
        "Run: python -m harmony.site.messages"
    )
