import re

from harmony.files import Log
from tests import test_docs
from tests.support import ROOT

PAGE = "docs/logs.md"


def test_the_page_on_logs_prints_what_it_says_and_its_filters_work(
    encoding, tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    test_docs.test_examples_print_what_the_page_says(PAGE, tmp_path, capsys)
    filters = re.findall(r"(?m)^\| (?:long )?rows.*\| `(.*)` \|$", (ROOT / PAGE).read_text("utf-8"))
    with Log(encoding, "chats.jsonl") as log:
        assert [log.select(where=where) for where in filters] == [[], [1], [1], [1], [1], [0]]
