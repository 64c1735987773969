"""`harmony chat`, through a pipe and on a terminal."""

import os
import pty
import re
import select
import signal
import subprocess

import pytest

from tests.worker.script import GREETING
from tests.worker.serving import HARMONY, PATIENCE, harmony_command


@pytest.mark.parametrize("engine", ["cpu", "mlx"])
def test_a_piped_chat_keeps_its_history_prints_only_answers_and_exits_cleanly(folder, engine):
    lines = "\ufeffHello!\r\n\r\nThanks.\r\n/clear\r\nHello!\r\n"
    result = harmony_command(
        "chat", "--model", folder, "--engine", engine, "--temperature", 0, input=lines
    )
    assert result.stdout.splitlines() == [GREETING, "You are welcome.", GREETING]
    assert re.match(r"The user greets me\.\n\d+ tokens, [\d.]+ tokens/s", result.stderr)
    assert result.returncode == 0


def test_on_a_terminal_reasoning_is_dim_and_ctrl_c_stops_one_reply(gguf):
    ours, theirs = pty.openpty()

    def read_until(text):
        seen = b""
        while text.encode() not in seen:
            assert select.select([ours], [], [], PATIENCE)[0], seen
            seen += os.read(ours, 4096)
        return seen.decode()

    with subprocess.Popen(
        [*HARMONY, "chat", "--model", gguf, "--temperature", "0"],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env={**os.environ, "NO_COLOR": "", "LLAMA_ARG_THREADS": "1"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as chat:
        try:
            read_until("> ")
            os.write(ours, b"Count for ever.\n")
            assert "Reading the prompt: 0 of" in read_until("three")
            chat.send_signal(signal.SIGINT)
            assert "stopped" in read_until("> ")
            os.write(ours, b"/clear\nHello!\n/exit\n")
            screen = read_until("tokens/s")
            assert "\x1b[2m user\x1b[0m" in screen
            assert GREETING in screen
            assert chat.wait(PATIENCE) == 0
        finally:
            chat.kill()
            os.close(ours)
            os.close(theirs)


def test_a_bad_setting_is_refused_before_the_model_loads():
    result = harmony_command("chat", "--model", "absent", "--top-p", 3)
    assert (result.returncode, result.stderr[:27]) == (2, "harmony chat: top_p must be")
