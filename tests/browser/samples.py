import json
import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

import harmony
from harmony.browser.page.cards import to_card
from harmony.defaults import for_model
from tests.wire import streams

OPTIONS = {
    "mode": "completion",
    "dialect": "reference",
    "schemas": "full",
    "context_length": 9999,
}

_LONG_RUN = os.environ.get("HARMONY_FUZZ_EXAMPLES")
fuzz = settings(
    max_examples=int(_LONG_RUN or 100),
    derandomize=not _LONG_RUN,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)

TEXT = st.text(max_size=12) | st.sampled_from(['"""', "\\", "'\n", "a\r\nb", "<|end|>", "🦀龘"])
OPTIONAL = st.none() | TEXT
_DEFAULTS = st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | TEXT
SCHEMAS = st.fixed_dictionaries(
    {
        "type": st.just("object"),
        "properties": st.dictionaries(
            st.sampled_from(["b", "2", "1", "__proto__"]),
            st.fixed_dictionaries(
                {"type": st.sampled_from(["number", "string"]), "default": _DEFAULTS}
            ),
        ),
    }
)
_NAMESPACES = st.none() | st.dictionaries(
    st.sampled_from(["functions", "browser", "x"]),
    st.builds(harmony.ToolNamespaceConfig.browser)
    | st.builds(
        harmony.ToolNamespaceConfig,
        name=TEXT,
        description=OPTIONAL,
        tools=st.lists(
            st.builds(harmony.ToolDescription.new, TEXT, TEXT, st.none() | SCHEMAS), max_size=2
        ),
    ),
    min_size=1,
    max_size=2,
)
_SYSTEM = st.builds(
    harmony.SystemContent,
    model_identity=OPTIONAL,
    reasoning_effort=st.none() | st.sampled_from(harmony.ReasoningEffort),
    knowledge_cutoff=OPTIONAL,
    channel_config=st.none()
    | st.builds(harmony.ChannelConfig.require_channels, st.lists(TEXT, max_size=2)),
    tools=_NAMESPACES,
)
_DEVELOPER = st.builds(
    harmony.DeveloperContent,
    instructions=OPTIONAL,
    tools=_NAMESPACES,
    response_formats=st.none()
    | st.lists(
        st.builds(harmony.ResponseFormat, name=TEXT, description=OPTIONAL, json_schema=SCHEMAS),
        min_size=1,
        max_size=2,
    ),
)
MESSAGES = st.one_of(
    st.builds(harmony.Message.from_role_and_content, st.just("system"), _SYSTEM),
    st.builds(harmony.Message.from_role_and_content, st.just("developer"), _DEVELOPER),
    *2
    * [
        st.builds(
            harmony.Message,
            author=st.builds(
                harmony.Author, role=st.sampled_from(["user", "assistant"]), name=OPTIONAL
            )
            | st.builds(harmony.Author.new, st.just("tool"), TEXT),
            content=st.lists(st.builds(harmony.TextContent, text=TEXT), max_size=2),
            channel=st.sampled_from([None, "analysis", "final", ""]),
            recipient=OPTIONAL,
            content_type=st.sampled_from([None, "json", "<|constrain|>json"]),
        )
    ],
)
CONVERSATIONS = st.builds(harmony.Conversation.from_messages, st.lists(MESSAGES, max_size=5))
SETTINGS = st.fixed_dictionaries(
    {
        "mode": st.sampled_from(["completion", "training"]),
        "dialect": st.sampled_from(["reference", "oss"]),
        "schemas": st.sampled_from(["reference", "full"]),
        "context_length": st.just(9999),
    }
)


def cards_of(messages):
    return json.loads(json.dumps([to_card(message) for message in messages]))


def rendered(encoding, messages, options):
    chosen = encoding.with_options(dialect=options["dialect"], schemas=options["schemas"])
    conversation = harmony.Conversation.from_messages(messages)
    return for_model(chosen).render_prompt(conversation, options["mode"])


RAW_OUTPUT = "<|channel|>final<|message|>Köln\u2028🦀<|return|>"


def _as_raw_stream(layout):
    """One of the layouts of a chat stream, with each of its records a piece of `RAW_OUTPUT`."""
    size = -(-len(RAW_OUTPUT) // len(streams.RECORDS))
    for number, record in enumerate(streams.RECORDS):
        (choice,) = record["choices"]
        text = RAW_OUTPUT[number * size : (number + 1) * size]
        raw = {"index": 0, "delta": {"content": text}, "finish_reason": None}
        old, new = (json.dumps(each, ensure_ascii=False) for each in (choice, raw))
        layout = layout.replace(old, new)
    return layout


RAW_STREAMS = {name: _as_raw_stream(layout) for name, layout in streams.LAYOUTS.items()}
