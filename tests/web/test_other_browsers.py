import pytest

from tests.web.links import contents_of
from tests.web.other_browsers import play_in_firefox, play_in_webkit, stage


@pytest.mark.parametrize("play", [play_in_firefox, play_in_webkit])
def test_the_main_path_works(play, site, models, tmp_path):
    with stage(site, "main_path.js") as host:
        host.folders["/models/"] = models
        result = play(host, tmp_path)
    assert result.get("error") is None
    assert result["clippedFields"] == []
    assert "<|start|>user<|message|>Typed elsewhere 🦊<|end|>" in result["prompt"]
    assert "<|start|>user<|message|>Back elsewhere<|end|>" in result["laterPrompt"]
    assert result["answer"] == "It is 21 degrees in Paris."
    assert contents_of(result["link"])["messages"][-1]["content"][0]["text"] == result["answer"]
