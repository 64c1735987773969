"""Transformers' own tokenizer for the vocabulary, with the chat template that TRL ships."""

import os

import pytest

from tests.training.tokenizer import gpt_oss_tokenizer

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


@pytest.fixture(scope="session")
def tokenizer():
    return gpt_oss_tokenizer()
