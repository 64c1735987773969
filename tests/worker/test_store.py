import pytest

from harmony.inference.sampled import Sampled
from harmony.worker.store import NotStoredError, Store


@pytest.mark.parametrize("bound", [{"max_entries": 2}, {"max_bytes": 2500}])
def test_what_was_used_longest_ago_goes_first(bound):
    store = Store(**bound)
    for name in "ab":
        store.keep_response({"id": name, "output": []}, ["x" * 1000])
    store.response("a")
    store.keep_call("call", Sampled("y" * 1000, "", "functions.f", "{}", [1]))
    assert (store.response("a")["id"], store.call("call").arguments) == ("a", "{}")
    with pytest.raises(NotStoredError):
        store.response("b")
