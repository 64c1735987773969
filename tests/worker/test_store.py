import pytest

from harmony.inference.sampled import SampledReply
from harmony.protocols.recall import KeptCall
from harmony.worker.store import NotStoredError, Store

KEPT = KeptCall(SampledReply("y" * 1000, "", "functions.f", "{}", [1]), "digest", False)
BOUNDS = [{"max_entries": 2}, {"max_bytes": 2500}]


@pytest.mark.parametrize("bound", BOUNDS)
def test_the_response_that_was_used_longest_ago_goes_first_and_takes_no_call_with_it(bound):
    store = Store(**bound)
    store.keep_call("call", KEPT)
    for name in "abc":
        store.keep_response({"id": name, "output": []}, ["x" * 1000])
        store.response("a")
    assert store.call("call").reply.arguments == "{}"
    with pytest.raises(NotStoredError):
        store.response("b")


@pytest.mark.parametrize("bound", BOUNDS)
def test_reasoning_that_is_in_use_stays(bound):
    store = Store(**bound)
    for call_id in "abc":
        store.keep_call(call_id, KEPT)
        store.mark_in_use("a")
    assert [bool(store.call(call_id)) for call_id in "abc"] == [True, False, True]


def test_one_clients_large_calls_do_not_push_out_anothers_reasoning():
    store = Store(max_bytes=500_000)
    store.keep_call("small", KEPT)
    large = KEPT._replace(reply=KEPT.reply._replace(reasoning="z" * 100_000))
    for number in range(50):
        store.keep_call(f"large {number}", large)
    assert store.call("small")
    assert store.call("large 49")
    assert not store.call("large 0")
