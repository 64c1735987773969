"""Real native workers on tiny models. They run in the environments that build.sh names."""

import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from tests.web.tools import ROOT, require

KEY = "sesame-1234"
MODEL = ROOT / ".build/models/tiny/tiny-gpt-oss"


def _programs(variable):
    return Path(require(os.environ.get(variable), f"{variable}, which ./build.sh test sets,"))


@contextmanager
def _serve(programs, site, *flags):
    command = [programs / "harmony", "serve", "--port", "0", *flags]
    environment = {**os.environ, "HARMONY_SITE": str(site), "OMP_NUM_THREADS": "1"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://\S+", process.stdout.readline())
            assert url, "the worker did not start"
            yield SimpleNamespace(url=url[0], process=process)
        finally:
            process.kill()


def language_worker(site, origin, *overrides):
    programs = _programs("HARMONY_WORKER_BIN")
    flags = ["--model", MODEL, "--engine", "cpu", "--allow-origin", origin, "--api-key", KEY]
    return _serve(programs, site, *flags, *overrides)


@contextmanager
def speech_worker(site, folder):
    programs = _programs("HARMONY_SPEECH_BIN")
    subprocess.run([programs / "python", "-m", "tests.speech.tiny", folder], cwd=ROOT, check=True)
    clip = folder / "clip.wav"
    flags = ["--speech-model", folder / "tiny-voxcpm", "--voice", "anna", clip, "The transcript."]
    with _serve(programs, site, *flags) as running:
        running.clip = clip
        yield running
