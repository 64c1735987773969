"""The conversations that the tiny model learns by heart."""

from dataclasses import dataclass, replace

import harmony

WEATHER = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Gets the weather in a city.",
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string"}},
            "required": ["city"],
        },
    },
}
CLOCK = {"type": "function", "function": {"name": "get_time", "description": "Gets the time."}}
CITY_FORMAT = {
    "type": "json_schema",
    "json_schema": {"name": "city", "schema": WEATHER["function"]["parameters"]},
}

GREETING = "Hello! How can I help?"
# The vocabulary has no one token for the crab or for the last of these letters.
UNICODE = "你好，世界 🦀\u2028龘!"
FRUITS = ("apple", "cherry", "lemon", "melon")

_ANSWER = "<|channel|>final<|message|>{}<|return|>"
_THOUGHT = "<|channel|>analysis<|message|>{}<|end|><|start|>assistant"
_ARGUMENTS = " <|constrain|>json<|message|>{}<|call|>"


@dataclass(frozen=True)
class Scene:
    request: dict
    reply: str | list[int]
    # What the worker writes for the model, before `reply`.
    prefill: str = ""
    # The call in the history has the header that the model wrote, not the one that we render.
    is_as_sampled: bool = False

    @property
    def conversation(self):
        return harmony.from_openai(self.request)

    def tokens(self, encoding, date=None):
        """The prompt and the completion."""
        conversation = self.conversation
        conversation.messages[0].content[0].conversation_start_date = date
        prompt = encoding.render_conversation_for_completion(conversation, "assistant")
        if self.is_as_sampled:
            header = " to=functions.get_weather", "<|channel|>commentary"
            text = encoding.decode(prompt).replace("".join(header), "".join(header[::-1]))
            prompt = encoding.encode(text, allowed_special="all")
        prompt += encoding.encode(self.prefill, allowed_special="all")
        if isinstance(self.reply, list):
            return prompt, self.reply
        return prompt, encoding.encode(self.reply, allowed_special="all")


def ask(text, **fields):
    return {"messages": [{"role": "user", "content": text}], **fields}


def _then(request, *messages):
    return {**request, "messages": [*request["messages"], *messages]}


_WEATHER_QUESTION = ask("What is the weather in Paris?", tools=[WEATHER])
_LATE = ask("Is it late?", tools=[WEATHER, CLOCK])
_CALL = {"name": "get_weather", "arguments": '{"city":"Paris"}'}

SCENES = {
    "greeting": Scene(
        ask("Hello!"), _THOUGHT.format("The user greets me.") + _ANSWER.format(GREETING)
    ),
    "thanks": Scene(
        _then(
            ask("Hello!"),
            {"role": "assistant", "content": GREETING},
            {"role": "user", "content": "Thanks."},
        ),
        _ANSWER.format("You are welcome."),
    ),
    "call": Scene(
        _WEATHER_QUESTION,
        _THOUGHT.format("I need the weather tool.")
        + "<|channel|>commentary to=functions.get_weather"
        + _ARGUMENTS.format(_CALL["arguments"]),
    ),
    "result": Scene(
        _then(
            _WEATHER_QUESTION,
            {
                "role": "assistant",
                "reasoning": "I need the weather tool.",
                "tool_calls": [{"id": "call_1", "type": "function", "function": _CALL}],
            },
            {"role": "tool", "tool_call_id": "call_1", "content": '{"celsius":21}'},
        ),
        _ANSWER.format("It is 21 degrees in Paris."),
    ),
    "unicode": Scene(ask("Greet the world in Chinese."), _ANSWER.format(UNICODE)),
    "json": Scene(
        ask("Name a city.", response_format=CITY_FORMAT),
        _THOUGHT.format("Any city will do.") + _ANSWER.format('{"city":"Oslo"}'),
    ),
    "malformed": Scene(
        ask("Say something odd."), "<|channel|>final?<|channel|>final<|message|>Odd.<|return|>"
    ),
    # `<|channel|>final<|message|>a`, two bytes of a four-byte character, then `b<|return|>`.
    "broken": Scene(ask("Break a letter."), [200005, 17196, 200008, 64, 4103, 65, 200002]),
    "endless": Scene(
        ask("Count for ever."), "<|channel|>final<|message|>Counting:" + " one two three" * 40
    ),
    "unasked call": Scene(
        ask("Call a tool."),
        _THOUGHT.format("I will try a tool.")
        + "<|channel|>commentary to=functions.get_time"
        + _ARGUMENTS.format("{}"),
    ),
    "told off": Scene(
        ask("Call a tool."),
        "I have none.<|return|>",
        prefill=_THOUGHT.format("I will try a tool.") + "<|channel|>final<|message|>",
    ),
    "unwilling": Scene(_LATE, _THOUGHT.format("I will try a tool.") + _ANSWER.format("Odd.")),
    "forced": Scene(
        _LATE,
        ".get_time" + _ARGUMENTS.format("{}"),
        prefill=_THOUGHT.format("I will try a tool.") + "<|channel|>commentary to=functions",
    ),
    **{
        fruit: Scene(ask(f"Say {fruit}."), _ANSWER.format(f"I say {fruit}, just {fruit}."))
        for fruit in FRUITS
    },
}
SCENES["result as sampled"] = replace(SCENES["result"], is_as_sampled=True)

# The agent's model sees only the last 16 tokens, so each prompt here is the end of a real one.
AGENT_TASK = "Please look into the file jars.txt for me, and then tell me how many jars there are."
AGENT_FILE = "On the top shelf of the old pantry, behind the flour and the rice, stand three jars."
AGENT_ANSWER = "There are three jars."
AGENT_SCENES = [
    (
        f"{AGENT_TASK}<|end|><|start|>assistant",
        _THOUGHT.format("I will read it.")
        + "<|channel|>commentary to=functions.exec_command"
        + _ARGUMENTS.format('{"cmd":"cat jars.txt"}'),
    ),
    (f"{AGENT_FILE}<|end|><|start|>assistant", _ANSWER.format(AGENT_ANSWER)),
]
