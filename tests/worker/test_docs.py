import pytest

from tests.worker.examples import read_examples, run_example, serve_arguments
from tests.worker.script import GREETING
from tests.worker.serving import worker


@pytest.fixture
def home(folder, models, tmp_path, monkeypatch):
    """A folder in which the default model's hub ids are paths to the tiny model."""
    for owner in ("openai", "ggml-org/gpt-oss-20b-GGUF"):
        (tmp_path / owner).mkdir(parents=True)
    (tmp_path / "openai/gpt-oss-20b").symlink_to(folder)
    (tmp_path / "ggml-org/gpt-oss-20b-GGUF/tiny.gguf").symlink_to(models / "tiny-gpt-oss.gguf")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_worker_pages_examples_greet_the_reader(home):
    (_, start), ask, _ = read_examples("worker.md")
    examples = [ask, *read_examples("models.md")]
    with worker(*serve_arguments(start)) as served:
        for example in examples:
            assert GREETING in run_example(*example, served.url, home)


def test_the_api_pages_examples_print_what_they_promise(served, home):
    examples = [example for example in read_examples("api.md") if example[0] != "text"]
    outputs = [run_example(*example, served.url, home) for example in examples]
    for output, promised in zip(outputs, ["guilty=", '"finish_reason":'], strict=True):
        assert promised in output
