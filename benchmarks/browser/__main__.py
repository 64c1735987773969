"""The browser's benchmarks, each beside its peer in one run: `./build.sh bench web`.

Name some to run only those: `python -m benchmarks.browser start editing`.
"""

import sys

from playwright.sync_api import sync_playwright

from benchmarks.browser import bridge, editing, encoding, logs, start
from benchmarks.browser.bench import Bench
from harmony.site import ensure_site
from tests.web.hosting import Host

PARTS = {"start": start, "editing": editing, "encoding": encoding, "bridge": bridge, "logs": logs}


def main() -> None:
    site = ensure_site()
    with sync_playwright() as playwright, Host(site) as host:
        bench = Bench(playwright, host, site)
        print("| measure | ours | beside | ratio | target |\n|---|---|---|---|---|")
        for name in sys.argv[1:] or PARTS:
            for row in PARTS[name].measure(bench):
                print(row, flush=True)


main()
