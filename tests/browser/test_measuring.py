import random

from harmony.browser.page import measuring
from harmony.browser.page.measuring import SharedLog
from harmony.defaults import for_model
from harmony.files import Log, Row
from tests.browser.samples import OPTIONS
from tests.files.samples import agent_log


def test_batches_that_come_late_or_never_change_no_figure(ask, encoding, monkeypatch):
    monkeypatch.setattr(measuring, "_CHARACTERS_A_BATCH", 3000)
    encoding = for_model(encoding).with_options(schemas="full")
    rows = agent_log(80)
    edited = Row(rows[5], 1, "input")
    chance = random.Random(0)
    log = SharedLog(encoding, "\n".join(rows).encode())
    lent = [log.lend()]
    log.scanner.replace(0, edited)
    taken_back = 0
    while log.measure_some():
        lent += filter(None, [log.lend()] if chance.random() < 0.3 else [])
        if lent and chance.random() < 0.25:
            batch = lent.pop(chance.randrange(len(lent)))
            measured = ask(
                "measuring.measure", switches=OPTIONS, context_length=131072, batch=batch
            )
            log.take_back(measured)
            taken_back += 1
    alone = Log(encoding, "\n".join([rows[5], *rows[1:]]).encode())
    assert log.summary().to_dict() == alone.summary().to_dict()
    assert taken_back > 3
