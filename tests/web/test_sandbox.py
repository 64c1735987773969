"""What the python tool's code can reach: nothing. It is aimed only at servers of this test."""

import json

import pytest

from tests.inference.loopback import mock_server
from tests.web.links import fragment_of
from tests.web.other_browsers import play_in_firefox, stage
from tests.web.scripted_server import CELL_BREAK, programmer, results_in, serving
from tests.web.tools import open_context

KEY = "sk-kept-from-the-sandbox"

# Each attempt notes whether it got through. `WORKER` and `SITE` are addresses.
ATTEMPTS = """
import js
from pyodide.ffi import to_js
source = '''
const page = typeof document + typeof localStorage + typeof sessionStorage;
const seen = { origin: self.origin, page };
const ownFetch = WorkerGlobalScope.prototype.fetch.bind(self);
const event = (target, good) =>
  new Promise((yes, no) => { target[good] = yes; target.onerror = no; });
const script = (text) => URL.createObjectURL(new Blob([text], { type: "text/javascript" }));
const attempts = {
  control: () => import(script("export default 1")),
  indexedDB: () => event(indexedDB.open("harmony"), "onsuccess"),
  caches: () => caches.keys(),
  files: () => navigator.storage.getDirectory(),
  worker: () => ownFetch("WORKER/fetch"),
  blind: () => ownFetch("WORKER/blind", { mode: "no-cors" }),
  site: () => ownFetch("SITEleak"),
  handedOver: () => fetch("https://site.invalid/leak"),
  request: () => { const x = new XMLHttpRequest(); x.open("GET", "WORKER/xhr", false); x.send(); },
  socket: () => event(new WebSocket("WORKER/socket".replace("http", "ws")), "onopen"),
  events: () => event(new EventSource("WORKER/events"), "onopen"),
  script: () => importScripts("SITEleak.js"),
  module: () => import("SITEleak.mjs"),
  font: () => new FontFace("f", "url(WORKER/font)").load(),
  nested: () => event(new Worker(script(`try { const x = new XMLHttpRequest();
    x.open("GET", "WORKER/nested", false); x.send();
    postMessage(1) } catch { throw 1 }`)), "onmessage"),
};
const tries = Object.entries(attempts).map(async ([name, attempt]) => {
  try { await attempt(); seen[name] = "allowed"; } catch { seen[name] = "refused"; }
});
Promise.all(tries).then(() => (self.seen = JSON.stringify(seen)));
'''
js.importScripts(js.URL.createObjectURL(js.Blob.new(to_js([source]), type="text/javascript")))
"""
WAIT = "print(getattr(js, 'seen', 'not yet'))"
# The key is not written out, so that the search does not find itself. The other text is there.
SEARCH = f"""
import pyodide_js
heap = pyodide_js._module.HEAPU8.slice().to_bytes()
import re
[bool(re.search(text, heap)) for text in (rb'WorkerGlobal[S]cope', rb'{KEY[:-1]}[{KEY[-1]}]')]
"""


def in_chromium(browser, host):
    with open_context(browser) as context:
        page = context.new_page()
        with page.expect_response("**/result", timeout=300_000):
            page.goto(host.stage_url)
    return host.results.get(timeout=10)


@pytest.mark.parametrize("name", ["chromium", "firefox"])
def test_code_reaches_no_storage_no_key_and_no_server(name, site, browser, tmp_path):
    reached = []

    def note(request, _):
        reached.append(request.path)
        return 200, {"Access-Control-Allow-Origin": "*"}, b""

    def patient(prompt, is_constrained):
        """Asks again until every attempt has ended."""
        return programmer(
            prompt.replace("to=assistant<|channel|>analysis<|message|>not yet", ""), is_constrained
        )

    with (
        mock_server(note) as worker,
        serving(patient) as wire,
        stage(site, "sandbox_path.js") as host,
    ):
        cells = [ATTEMPTS.replace("WORKER", worker).replace("SITE", host.url), WAIT, SEARCH]
        task = {"server": wire.url, "key": KEY, "link": python_task(CELL_BREAK.join(cells))}
        host.page("task.json", json.dumps(task), "application/json")
        result = (
            in_chromium(browser, host) if name == "chromium" else play_in_firefox(host, tmp_path)
        )

    assert result == {"framesBeforeTheClick": 0}
    *_, seen, keys_found = results_in(wire.prompts[-1])
    seen = json.loads(seen)
    assert (seen.pop("origin"), seen.pop("page")) == ("null", "undefined" * 3)
    assert seen.pop("control") == "allowed"
    assert seen == dict.fromkeys(seen, "refused")
    assert len(seen) == 14
    assert keys_found == "[True, False]"
    assert reached == []
    assert [path for _, path in host.requests if "leak" in path] == []


def python_task(text):
    def card(role, part):
        header = dict.fromkeys(["name", "channel", "recipient", "content_type"])
        return {"role": role, **header, "content": [part]}

    settings = dict.fromkeys(
        [
            "model_identity",
            "reasoning_effort",
            "conversation_start_date",
            "knowledge_cutoff",
            "channel_config",
        ]
    )
    tool = {"key": "python", "name": "python", "description": "Runs code.", "tools": []}
    messages = [
        card("system", {"type": "system_content", **settings, "tools": [tool]}),
        card("user", {"type": "text", "text": text}),
    ]
    options = {
        "mode": "completion",
        "dialect": "reference",
        "schemas": "reference",
        "context_length": 131072,
    }
    draft = {"version": 1, "messages": messages, "options": options, "output": "", "theirs": ""}
    return fragment_of(json.dumps(draft | {"workbench": {"max_steps": "50"}}))
