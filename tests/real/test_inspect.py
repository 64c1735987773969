"""The recipe for inspect-ai in docs/evaluation.md, on a worker with a scripted model."""

import json
import os
import subprocess

from tests.inference.loopback import mock_server
from tests.inference.scripted import FINAL, THOUGHT, Wire
from tests.worker.examples import read_examples
from tests.worker.serving import PATIENCE, worker


def model(prompt, _is_constrained):
    is_judging = "GRADE" in prompt and "It is neon." in prompt
    return f"{THOUGHT}{FINAL}{'GRADE: C' if is_judging else 'It is neon.'}<|return|>"


def test_inspect_runs_a_task_and_its_judge_on_the_worker(encoding, tmp_path):
    *_, (_, task), (_, command) = read_examples("evaluation.md")
    (tmp_path / "judged.py").write_text(task)
    with (
        mock_server(lambda *_: (403, {}, b"")) as nowhere,
        Wire("vllm", encoding, model).serve() as url,
        worker("--model", url) as served,
    ):
        env = {
            "PATH": f"{os.environ['HARMONY_INSPECT_BIN']}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(tmp_path),
            "INSPECT_LOG_FORMAT": "json",
            "NO_PROXY": "127.0.0.1",
            **dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY"], nowhere),
        }
        script = command.replace("http://127.0.0.1:8000", served.url)
        subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env, check=True, timeout=PATIENCE)
    (log,) = (json.loads(path.read_text()) for path in tmp_path.glob("logs/*judged*.json"))
    assert log["status"] == "success"
    assert log["results"]["scores"][0]["metrics"]["accuracy"]["value"] == 1
