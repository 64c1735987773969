"""What the browser's benchmarks share: a host, new browsers, workers and the table's rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from playwright.sync_api import Page, Playwright

from harmony.site.wheel import WHEEL_NAME
from tests.web.hosting import Host
from tests.web.tools import CHROMIUM_FLAGS, ROOT, find_chromium, launch_chromium

ROUNDS = 5


class Bench:
    def __init__(self, playwright: Playwright, host: Host, site: Path) -> None:
        self._playwright = playwright
        self.host = host
        self.site = site
        host.folders["/npm/"] = ROOT / "web/node_modules"

    @contextmanager
    def new_browser(self, **settings: Any) -> Iterator[Page]:
        """A process of its own, so that no cache or compiled code carries over."""
        with launch_chromium(self._playwright) as browser:
            context = browser.new_context(viewport={"width": 1440, "height": 900}, **settings)
            context.set_default_timeout(300_000)
            yield context.new_page()

    @contextmanager
    def new_profile(self) -> Iterator[Page]:
        """The same with caches on the disk, as a user has them. A private window keeps less."""
        settings: dict[str, Any] = {
            "executable_path": find_chromium(self._playwright),
            "args": CHROMIUM_FLAGS,
            "viewport": {"width": 1440, "height": 900},
        }
        with (
            TemporaryDirectory() as folder,
            self._playwright.chromium.launch_persistent_context(folder, **settings) as context,
        ):
            context.set_default_timeout(300_000)
            yield context.new_page()

    def url_of(self, pattern: str) -> str:
        return self.host.url + next(self.site.glob(pattern)).relative_to(self.site).as_posix()

    def worker(self, page: Page, name: str, source: str) -> Callable[[Any], Any]:
        """Starts a worker whose `source` defines `handle(input)`, and returns a way to call it."""
        if page.url == "about:blank":
            page.goto(self.host.page("blank.html", "<!doctype html><title>Benchmark</title>"))
        script = f"""
            const ready = (async () => {{ {source}; return handle; }})();
            onmessage = ({{ data }}) => ready.then(handle => handle(data))
                .then(value => postMessage({{ value }}), e => postMessage({{ error: String(e) }}));
        """
        url = self.host.page(f"{name}.js", script, "text/javascript")
        worker = page.evaluate_handle("url => new Worker(url, { type: 'module' })", url)

        def call(data: Any) -> Any:
            reply = worker.evaluate(
                """(worker, data) => new Promise(done => {
                    worker.onmessage = event => done(event.data);
                    worker.postMessage(data);
                })""",
                data,
            )
            if "error" in reply:
                raise SystemExit(f"{name}: {reply['error']}")
            return reply["value"]

        return call

    def python_worker(self, page: Page, code: str) -> Callable[[Any], Any]:
        """The same with Python that defines `handle`, in the site's Pyodide with the library."""
        source = f"""
            const {{ loadPyodide }} = await import("{self.url_of("runtime/*/pyodide.mjs")}");
            const pyodide = await loadPyodide();
            await pyodide.loadPackage("{self.host.url}wheels/{WHEEL_NAME}");
            await pyodide.runPythonAsync({code!r});
            const handle = async input => JSON.parse(await pyodide.globals.get("handle")(input));
        """
        return self.worker(page, "python", source)


def row(
    measure: str, ours: str, beside: str = "", ratio: float | None = None, target: str = ""
) -> str:
    """`target` is a bound on the ratio, such as "≤ 0.8"."""
    if ratio is not None and target:
        bound = float(target[2:])
        met = ratio <= bound if target[0] == "≤" else ratio >= bound
        target += "" if met else ", missed"
    return (
        f"| {measure} | {ours} | {beside} | {'' if ratio is None else f'{ratio:.2f}'} | {target} |"
    )
