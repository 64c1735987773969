"""Runs other people's agents, each with an empty home, as the docs' recipes set them up."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.inference.loopback import mock_server
from tests.worker.examples import read_examples
from tests.worker.script import AGENT_ANSWER, AGENT_FILE, AGENT_TASK
from tests.worker.serving import PATIENCE

FOLDER = Path(__file__).parent
KEY = "secret"
CODEX = FOLDER / "node_modules/.bin/codex"
CODEX_EXEC = [CODEX, "exec", "--skip-git-repo-check", "-s", "danger-full-access"]
NO_TELEMETRY = """
[analytics]
enabled = false
[features]
plugins = false
apps = false
"""


@contextmanager
def runner(home):
    """Yields a function that runs a client there. Anything that it sends elsewhere is a failure."""
    strays = []

    def refuse(request, _):
        strays.append(request.path)
        return 403, {}, b""

    def run(*command, **variables):
        proxies = dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY"], proxy) | {"NO_PROXY": "127.0.0.1"}
        env = {"PATH": os.environ["PATH"], "HOME": str(home), **proxies, **variables}
        done = subprocess.run(
            list(map(str, command)),
            cwd=home,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == 0, done.stderr + done.stdout
        return done.stdout

    with mock_server(refuse) as proxy:
        yield run
    assert strays == []


def recipe(language, url):
    examples = [code for kind, code in read_examples("agents.md") if kind == language]
    return [
        code.replace("http://127.0.0.1:8000", url).replace('"none"', f'"{KEY}"')
        for code in examples
    ]


def set_up_codex(home, url):
    (home / ".codex").mkdir()
    (config,) = recipe("toml", url)
    (home / ".codex/config.toml").write_text(f'{config}env_key = "KEY"\n{NO_TELEMETRY}')


def check_codex_does_the_tiny_task(home, url):
    """The tiny agent's model answers only once the file's text has come back from the tool."""
    set_up_codex(home, url)
    (home / "jars.txt").write_text(AGENT_FILE)
    with runner(home) as run:
        assert run(*CODEX_EXEC, AGENT_TASK, KEY=KEY).strip() == AGENT_ANSWER
