from scripts.generate_page_types import GENERATED, write_typescript


def test_the_pages_types_are_those_that_python_declares():
    assert GENERATED.read_text(encoding="utf-8") == write_typescript(), (
        "Run: python -m scripts.generate_page_types"
    )
