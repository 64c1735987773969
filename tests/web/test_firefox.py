from tests.web.firefox import play_in_firefox, stage
from tests.web.links import contents_of


def test_the_main_path_works_in_firefox(site, models, tmp_path):
    with stage(site, "firefox_path.js") as host:
        host.folders["/models/"] = models
        result = play_in_firefox(host, tmp_path)
    assert result.get("error") is None
    assert "<|start|>user<|message|>Typed in Firefox 🦊<|end|>" in result["prompt"]
    assert "<|start|>user<|message|>Back in Firefox<|end|>" in result["laterPrompt"]
    assert result["answer"] == "It is 21 degrees in Paris."
    assert contents_of(result["link"])["messages"][-1]["content"][0]["text"] == result["answer"]
