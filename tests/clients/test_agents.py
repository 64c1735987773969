"""Other people's clients, unmodified, each through a two-step tool task and a second question."""

import json
import sys

import anthropic
import pytest

from tests.clients.running import CODEX, FOLDER, KEY, recipe
from tests.inference.scripted import FINAL, START, call, reply_so_far
from tests.support import SHELF

# The first has a stray bracket, as gpt-oss often writes.
JARS = [call("functions.count_jars", '{"shelf":1}]'), call("functions.count_jars", '{"shelf":2}')]
ANSWERS = ["Done.", "You are welcome."]


def test_codex_runs_a_command_and_a_tool_in_a_namespace(agent, codex):
    agent.calls = [
        call("functions.exec_command", '{"cmd":"expr 40 + 2"}'),
        call("goals.get_goal", ""),
    ]
    assert codex() == ANSWERS
    agent.check(
        "Output:\n42", '<|start|>goals.get_goal to=assistant<|channel|>commentary<|message|>{"goal"'
    )
    assert "web_search" not in agent.wire.prompts[0]


def test_codex_does_its_task_although_the_model_slips_at_every_step(agent, codex, tmp_path):
    (tmp_path / "jars.txt").write_text("three jars")
    command = "find . -name jars.txt -exec cat {} +"
    agent.calls = [
        call("functions.exec_command", json.dumps({"cmd": command})),
        call("functions.exec_command", '{"cmd":"expr 40 + 2"}'),
        call("functions.exec_command", '{"name":"exec_command","arguments":{"cmd":"expr 6 + 1"}}'),
    ]
    slips = [
        call("functions.exec_command", command),
        '<|channel|>analysis to=browser.search code<|message|>{"query":"jars"}<|call|>',
        None,
        f"{FINAL}<|return|>",
    ]

    def script(prompt, is_constrained):
        """Each step's slip comes first. Sampled again, the model writes that step's real end."""
        step = prompt.count("<|call|>")
        if "Thanks." in prompt or not slips[step]:
            return agent(prompt, is_constrained)
        if not reply_so_far(prompt):
            return agent(prompt, is_constrained).partition(START)[0] + START + slips[step]
        last_message = agent(prompt.removesuffix(reply_so_far(prompt)), False).partition(START)[2]
        return (
            last_message.partition("<|message|>")[2]
            if prompt.endswith("<|message|>")
            else last_message
        )

    agent.wire.script = script
    assert codex() == ANSWERS
    agent.check("Output:\nthree jars", "Output:\n42", "Output:\n7")
    for code in ("bad-arguments", "undeclared-tool", "mended-arguments", "empty-answer"):
        assert code in agent.served.log


def test_codex_applies_a_patch_in_free_text(agent, codex, run, tmp_path):
    models = json.loads(run(CODEX, "debug", "models", "--bundled"))["models"]
    model = next(model for model in models if model["slug"] == "gpt-5.5")
    (tmp_path / "models.json").write_text(json.dumps({"models": [model | {"slug": "gpt-oss-20b"}]}))
    patch = "*** Begin Patch\n*** Add File: jars.txt\n+three\n*** End Patch"
    agent.calls = [
        f"<|channel|>commentary to=functions.apply_patch<|message|>{patch}<|call|>",
        call("functions.exec_command", '{"cmd":"tr a-z A-Z < jars.txt"}'),
    ]
    assert codex("-c", f"model_catalog_json={tmp_path / 'models.json'}") == ANSWERS
    agent.check(f"{patch}<|call|>", "THREE")
    assert "type apply_patch = (_: string) => any;" in agent.wire.prompts[0]


def program(pattern):
    """npm runs no install script here, so a program is taken from its platform's own package."""
    return max(FOLDER.glob(f"node_modules/{pattern}"))


def test_claude_code_runs_two_commands(agent, run):
    agent.calls = [
        call("functions.Bash", '{"command":"expr 40 + 2"}'),
        call("functions.Bash", '{"command":"expr 600 + 7"}]'),
    ]
    settings = recipe("sh", agent.url)[1].removesuffix("claude\n")
    claude = ["bash", "-ec", f'{settings}"$@"', "-", program("@anthropic-ai/claude-code-*/claude")]
    claude += ["--allowedTools=Bash(expr:*)", "--print"]
    quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}

    result = json.loads(run(*claude, "--output-format=json", "Do it.", **quiet))
    assert result["modelUsage"]["gpt-oss-20b"]["contextWindow"] == 131072
    assert [result["result"], run(*claude, "--continue", "Thanks.", **quiet).strip()] == ANSWERS
    agent.check("<|message|>42", "<|message|>607")


def test_opencode_runs_two_commands(agent, run, tmp_path):
    agent.calls = [
        call("functions.bash", '{"command":"expr 40 + 2","description":"Adds."}'),
        call("functions.bash", '{"command":"expr 600 + 7","description":"Adds."}]'),
    ]
    (config,) = recipe("json", agent.url)
    (tmp_path / "opencode.json").write_text(config)
    opencode = [program("opencode-*/bin/opencode"), "run", "--title=Test"]
    features = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
    quiet = {f"OPENCODE_DISABLE_{feature}": "1" for feature in features}
    quiet |= {"npm_config_offline": "true"}

    said = run(*opencode, "Do it.", **quiet) + run(*opencode, "--continue", "Thanks.", **quiet)
    assert said.splitlines() == ANSWERS
    agent.check("<|message|>42", "<|message|>607")


@pytest.mark.parametrize("stream", [[], ["stream"]], ids=["whole", "streamed"])
@pytest.mark.parametrize("provider", ["responses", "unstored", "chat", "compatible", "anthropic"])
def test_vercels_ai_sdk(agent, run, provider, stream):
    agent.calls = JARS
    assert (
        run("node", FOLDER / "ai_sdk.mjs", agent.url, KEY, provider, *stream).splitlines()
        == ANSWERS
    )
    agent.check("11 jars", "22 jars")


@pytest.mark.parametrize("mode", ["streamed", "chained", "chat"])
def test_openais_agents_sdk(agent, run, mode):
    agent.calls = JARS
    address = {"OPENAI_BASE_URL": f"{agent.url}/v1", "OPENAI_API_KEY": KEY}
    assert run(sys.executable, FOLDER / "openai_agents.py", mode, **address).splitlines() == ANSWERS
    agent.check("11 jars", "22 jars")


@pytest.mark.parametrize("is_streamed", [False, True])
def test_anthropics_sdk(agent, is_streamed):
    agent.calls, said = JARS, []
    client = anthropic.Anthropic(base_url=agent.url, api_key=KEY, max_retries=0).beta.messages
    request = {
        "model": "gpt-oss:20b",
        "system": [{"type": "text", "text": "Count.", "cache_control": {"type": "ephemeral"}}],
        "tools": [{"name": "count_jars", "input_schema": SHELF}],
        "thinking": {"type": "enabled", "budget_tokens": 1024},
        "messages": (messages := [{"role": "user", "content": "How many jars?"}]),
    }
    while len(said) < 2:
        fields = {**request, "max_tokens": 2000, "metadata": {"user_id": "me"}}
        if is_streamed:
            with client.stream(**fields) as stream:
                reply = stream.get_final_message()
        else:
            reply = client.create(**fields)
        assert reply.usage.input_tokens == client.count_tokens(**request).input_tokens
        last, content = reply.content[-1], "Thanks."
        if reply.stop_reason == "tool_use":
            assert reply.content[0].type == "thinking"
            result = f"{last.input['shelf'] * 11} jars"
            content = [{"type": "tool_result", "tool_use_id": last.id, "content": result}]
        else:
            said.append(last.text)
        messages += [
            {"role": "assistant", "content": reply.content},
            {"role": "user", "content": content},
        ]
    assert said == ANSWERS
    agent.check("11 jars", "22 jars")


def test_anthropics_sdk_understands_an_error(agent):
    client = anthropic.Anthropic(base_url=agent.url, api_key="wrong", max_retries=0)
    with pytest.raises(anthropic.AuthenticationError) as raised:
        client.messages.create(model="gpt-oss", max_tokens=9, messages=[])
    assert raised.value.body["type"] == "error"


def test_the_recipes_in_the_docs_run(agent, run, tmp_path):
    (tmp_path / "node_modules").symlink_to(FOLDER / "node_modules")
    commands = [[sys.executable, "-c", code] for code in recipe("python", agent.url)]
    commands += [["node", "--input-type=module", "-e", code] for code in recipe("js", agent.url)]
    assert [run(*command) for command in commands] == ["Done.\n"] * 3
