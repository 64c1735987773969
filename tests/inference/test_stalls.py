"""The stall rule, on a clock that moves only when everything waits."""

import asyncio
import selectors

import pytest

from harmony.inference.errors import EngineError
from harmony.inference.servers import stalls


class SkippingSelector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout
        return []

    def monotonic(self):
        return self.now


@pytest.fixture
def play(monkeypatch):
    """Runs replies, each a prompt's length and its (seconds, item)s, one after another."""
    clock = SkippingSelector()
    loop = asyncio.SelectorEventLoop(clock)
    loop.time = clock.monotonic
    monkeypatch.setattr(stalls, "time", clock)
    monkeypatch.delenv(stalls.TIMEOUT_VARIABLE, raising=False)

    async def items(script):
        for seconds, item in script:
            await asyncio.sleep(seconds)
            yield item

    async def run(replies, is_alive):
        async def ping():
            if not is_alive:
                raise EngineError("No answer.")

        watch = stalls.StallWatch("the server", ping)
        for prompt_tokens, script in replies:
            async for _ in watch.watch(items(script), bool, watch.timeout, prompt_tokens):
                pass

    def play(*replies, is_alive=True):
        start = clock.now
        try:
            loop.run_until_complete(run(replies, is_alive))
        except EngineError as error:
            return error.code, clock.now - start
        return "done", clock.now - start

    yield play
    loop.close()


def test_a_server_that_makes_progress_may_take_hours(play):
    assert play((10, [(100, "token")] * 100)) == ("done", 10_000)


def test_a_slow_server_gets_time_for_a_long_prompt_by_the_speed_that_it_has_shown(play):
    long_prompt = (10_000, [(5000, "token")])
    assert play(long_prompt)[0] == "stalled"
    assert play((16, [(8, "token")]), long_prompt)[0] == "done"


def test_keep_alives_are_no_progress(play):
    code, seconds = play((10, [(1, "token"), *[(5, "")] * 1000]))
    assert code == "stalled"
    assert 120 <= seconds <= 140


def test_a_frozen_server_fails_at_once_however_long_the_prompt(play):
    assert play((100_000, [(9999, "token")]), is_alive=False) == ("stalled", 10)
