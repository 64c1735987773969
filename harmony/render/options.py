"""The switches of rendering."""

from typing import NamedTuple

from harmony.chat.model import Model


class Dialect(NamedTuple):
    """How one program's tokens depart from the reference's."""

    recipient_follows_commentary: bool = False
    constrains_every_content_type: bool = False
    signs_exponents: bool = False
    parses_every_channel_mark: bool = False
    blank_line_after_instructions: bool = False
    # See `harmony.render.template`.
    has_template_schemas: bool = False
    has_template_history: bool = False


DIALECT_RULES = {
    "reference": Dialect(),
    # oss-harmony, vLLM's fork.
    "oss": Dialect(
        recipient_follows_commentary=True,
        constrains_every_content_type=True,
        signs_exponents=True,
        parses_every_channel_mark=True,
    ),
    # The Jinja chat template that gpt-oss has on Hugging Face.
    "template": Dialect(
        blank_line_after_instructions=True, has_template_schemas=True, has_template_history=True
    ),
}

DIALECTS = tuple(DIALECT_RULES)
SCHEMA_MODES = ("reference", "full")
# "auto" is "full" for the tools that our readers made, and "reference" for those built by hand.
SCHEMA_OPTIONS = ("auto", *SCHEMA_MODES)
PROMPT_MODES = ("completion", "training", "prefill", "conversation")


class RenderConversationConfig(Model):
    auto_drop_analysis: bool = True


class RenderOptions(Model):
    conversation_has_function_tools: bool = False
