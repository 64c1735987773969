"""How llama-server is fitted to a machine, by a file that has gpt-oss-20b's header and size."""

import os

import gguf
import pytest

from harmony.worker import extras
from harmony.worker.engines.checkpoint import Checkpoint
from harmony.worker.engines.llama_flags import plan_for


@pytest.fixture
def plan(tmp_path, monkeypatch):
    path = tmp_path / "model.gguf"
    writer = gguf.GGUFWriter(path, "gpt-oss")
    writer.add_block_count(24)
    writer.add_context_length(131072)
    writer.add_head_count_kv(8)
    writer.add_key_length(64)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    os.truncate(path, 12_100_000_000)  # A hole, which takes no disk.
    monkeypatch.setattr(extras, "APPLE_SILICON", False)

    def plan(gigabytes):
        monkeypatch.setenv("HARMONY_MEMORY_GB", str(gigabytes))
        return plan_for(Checkpoint("model", tmp_path, [path], {}, {}), None)

    return plan


def test_a_large_machine_gets_the_whole_context(plan):
    assert plan(32).context_length == 131072
    assert "--ctx-size" not in plan(32).flags


def test_a_16_gb_laptop_keeps_room_for_its_system(plan):
    laptop = plan(16)
    assert 32768 <= laptop.context_length < 131072
    assert laptop.flags[laptop.flags.index("--ctx-size") + 1] == str(laptop.context_length)
    assert laptop.memory <= 13.5e9


def test_the_users_own_setting_stands(plan, monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_CTX_SIZE", "4096")
    assert plan(16).context_length == 4096
    assert "--ctx-size" not in plan(16).flags
