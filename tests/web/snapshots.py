"""Looks at the snapshots that a site has stored."""

import time

from tests.web.tools import PATIENCE_MS

# Statements that leave `cache` and its `keys` for those that follow.
OPEN = """
    const name = (await caches.keys()).find(name => name.startsWith("harmony-snapshot"));
    const cache = name && await caches.open(name);
    const keys = name ? await cache.keys() : [];
"""


def snapshot_keys(page):
    return page.evaluate(f"async () => {{ {OPEN} return keys.map(key => key.url); }}")


def wait_for_snapshot(page, other_than=None):
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while (keys := snapshot_keys(page)) in ([], other_than):
        assert time.monotonic() < deadline, "No snapshot was stored."
        page.wait_for_timeout(100)
    return keys
