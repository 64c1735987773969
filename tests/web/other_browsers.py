"""Plays a script on the page in a stock Firefox or WebKit, which Playwright cannot drive."""

import json
import os
import queue
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.web.hosting import Handler, Host
from tests.web.tools import find_program, require

# With no name resolution, Firefox's own background requests go nowhere.
PREFERENCES = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "termsofuse.bypassNotification": True,
}


class _Collector(Handler):
    def do_POST(self):
        self.server.results.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send(b"")


@contextmanager
def stage(site, script):
    """A host whose page at `stage_url` frames the site, and runs a script of this folder."""
    with Host(site, handler=_Collector) as host:
        host.results = queue.Queue()
        host.folders["/tests/"] = Path(__file__).parent
        host.stage_url = host.page(
            "play.html",
            f'<!doctype html><iframe src="{host.url}" width="1300" height="1400"></iframe>'
            f'<script type="module" src="/tests/{script}"></script>',
        )
        yield host


def play_in_firefox(host, profile):
    """What the script posts."""
    firefox = require(find_program("HARMONY_FIREFOX", "firefox-esr", "firefox"), "Firefox")
    lines = [f"user_pref({json.dumps(k)}, {json.dumps(v)});" for k, v in PREFERENCES.items()]
    (profile / "user.js").write_text("\n".join(lines))
    flags = ["--headless", "--no-remote", "--window-size=1400,1500", "--profile", profile]
    quiet = subprocess.DEVNULL
    with subprocess.Popen([firefox, *flags, host.stage_url], stdout=quiet, stderr=quiet) as process:
        try:
            return host.results.get(timeout=300)
        finally:
            process.terminate()


def play_in_webkit(host, home):
    """The same in WebKitGTK, which is Safari's engine. It needs a display, so it gets Xvfb's."""
    installed = sorted(Path("/usr/lib").glob("*/webkit*/MiniBrowser"))
    webkit = require(os.environ.get("HARMONY_WEBKIT") or next(iter(installed), None), "WebKitGTK")
    xvfb = require(shutil.which("xvfb-run"), "xvfb-run")
    command = [xvfb, "-a", "-s", "-screen 0 1400x1500x24", webkit, "--geometry=1400x1500"]
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "WEBKIT_DISABLE_COMPOSITING_MODE": "1",
    }
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        [*command, host.stage_url], env=environment, start_new_session=True, **quiet
    ) as process:
        try:
            return host.results.get(timeout=300)
        finally:
            os.killpg(process.pid, signal.SIGTERM)
