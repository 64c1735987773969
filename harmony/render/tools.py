"""The `# Tools` section: namespaces of TypeScript signatures."""

import json
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from harmony.chat import ToolDescription, ToolNamespaceConfig
from harmony.chat.tools import FUNCTIONS, TypedNamespace
from harmony.errors import InputError, LimitError, check_choice
from harmony.limits import MAX_REF_GROWTH
from harmony.render.options import DIALECT_RULES, SCHEMA_MODES, Dialect
from harmony.render.schema.reference import ReferenceWriter
from harmony.render.schema.values import freeze, thaw
from harmony.schema.keywords import LINE_BREAK

TOOLS_HEADING = "# Tools"

_LARGEST_CACHED_SCHEMA = 16_384
_TOO_MUCH = (
    f"by more than the limit of {MAX_REF_GROWTH:,} characters when each $ref is written out. "
    "Use fewer levels of shared definitions."
)


class Style(NamedTuple):
    """The options of an encoding."""

    dialect: str = "reference"
    schemas: str = "auto"
    # Two departures from the chat template, which `harmony.defaults.for_model` makes.
    keeps_every_message: bool = False
    may_add_date: bool = True
    # Two with which the playground writes a prompt again as a model and its server left it.
    channel_leads_calls: bool = False
    keeps_old_reasoning: bool = False

    @property
    def rules(self) -> Dialect:
        return DIALECT_RULES[self.dialect]

    @property
    def is_full(self) -> bool:
        """The template has one way with schemas, whatever the mode."""
        return self.schemas == "full" and not self.rules.has_template_schemas

    def of_namespace(self, namespace: ToolNamespaceConfig) -> "Style":
        """The style in which these tools are written."""
        style = self
        if style.schemas == "auto" and isinstance(namespace, TypedNamespace):
            style = style._replace(schemas="full")
        if style.rules.has_template_schemas and namespace.name != FUNCTIONS:
            # The template converts only functions. It has a copy of the reference's built-in tools.
            style = style._replace(dialect="reference")
        return style


class _TypeScript(NamedTuple):
    text: str
    aliases: dict[str, str]


def schema_to_typescript(schema: dict[str, Any], schemas: str = "reference") -> str:
    """A JSON Schema as a TypeScript type, followed by any named types that it refers to."""
    style = Style(schemas=check_choice("schemas", schemas, SCHEMA_MODES))
    written = _write(freeze(schema), style)
    return "\n\n".join([written.text, *written.aliases.values()])


def tool_to_typescript(tool: ToolDescription, schemas: str = "reference") -> str:
    """A tool as the model sees it: its description and its signature."""
    style = Style(schemas=check_choice("schemas", schemas, SCHEMA_MODES))
    return tool_text(tool, style, {tool.name: ""})


def tools_section(namespaces: Mapping[str, ToolNamespaceConfig], style: Style) -> str:
    check_growth(namespaces.values(), style)
    sections = [namespace_text(namespaces[key], style) for key in sorted(namespaces)]
    return "\n\n".join([TOOLS_HEADING, *sections])


def namespace_text(namespace: ToolNamespaceConfig, style: Style) -> str:
    style = style.of_namespace(namespace)
    lines = ["## " + namespace.name + "\n"]
    if not namespace.tools:
        return "\n".join(lines + _lines(namespace.description or ""))
    lines += comment_lines(namespace.description or "", style)
    lines.append("namespace " + namespace.name + " {\n")
    declared = dict.fromkeys((tool.name for tool in namespace.tools), "")
    lines += [tool_text(tool, style, declared) + "\n" for tool in namespace.tools]
    return "\n".join([*lines, "} // namespace " + namespace.name])


def tool_text(tool: ToolDescription, style: Style, declared: dict[str, str]) -> str:
    """`declared` holds the namespace's type names so far, and gains those that this tool adds."""
    if style.rules.has_template_schemas:
        return _template_text(tool)
    lines = comment_lines(tool.description, style)
    if tool.parameters is None:
        return "\n".join([*lines, f"type {tool.name} = () => any;"])
    try:
        frozen = freeze(tool.parameters)
        written = (_write_cached if _is_small(frozen) else _write)(frozen, style)
        if any(declared.get(name, text) != text for name, text in written.aliases.items()):
            written = _write(frozen, style, frozenset(declared))
    except InputError as error:
        raise _in_tool(tool, error) from None
    new_aliases = [text + "\n" for name, text in written.aliases.items() if name not in declared]
    declared.update(written.aliases)
    return "\n".join([*new_aliases, *lines, f"type {tool.name} = (_: {written.text}) => any;"])


def _template_text(tool: ToolDescription) -> str:
    try:
        frozen = freeze(tool.parameters)
        signature = (_template_signature_cached if _is_small(frozen) else _template_signature)(
            frozen
        )
    except InputError as error:
        raise _in_tool(tool, error) from None
    return f"// {tool.description}\ntype {tool.name} = {signature}"


def _template_signature(frozen: str) -> str:
    from harmony.render.schema.template import signature

    thaw(frozen)  # For its limits only: the template's numbers are Python's own.
    return signature(json.loads(frozen))


def _write(frozen: str, style: Style, taken_names: frozenset[str] = frozenset()) -> _TypeScript:
    schema = thaw(frozen)
    if style.is_full:  # The default mode does not pay for these imports.
        from harmony.render.schema.full import FullWriter
        from harmony.render.schema.losses import find_losses

        if any(loss.kept_by_full for loss in find_losses(schema)):
            if _growth(frozen) > MAX_REF_GROWTH:
                raise LimitError(f"the schema grows {_TOO_MUCH}")
            writer = FullWriter(schema, style.dialect, taken_names)
            return _TypeScript(writer.write(), writer.aliases)
    return _TypeScript(ReferenceWriter(style.dialect).type(schema), {})


def check_growth(namespaces: Iterable[ToolNamespaceConfig], style: Style) -> None:
    """Refuse, before any is written, tools whose `$ref`s fan out too far between them."""
    written_in_full = [space for space in namespaces if style.of_namespace(space).is_full]
    total = 0
    for tool in (tool for namespace in written_in_full for tool in namespace.tools):
        try:
            frozen = freeze(tool.parameters)
            if '"$ref"' in frozen:
                total += (_growth_cached if _is_small(frozen) else _growth)(frozen)
            if total > MAX_REF_GROWTH:
                raise LimitError(f"the schemas so far grow {_TOO_MUCH}")
        except InputError as error:
            raise _in_tool(tool, error) from None


def _growth(frozen: str) -> int:
    from harmony.schema.references import References

    return References(thaw(frozen)).growth()


def _is_small(frozen: str) -> bool:
    return len(frozen) <= _LARGEST_CACHED_SCHEMA


def _in_tool(tool: ToolDescription, error: InputError) -> InputError:
    return type(error)(f'In the tool "{tool.name}", {error}')


_growth_cached = lru_cache(maxsize=1024)(_growth)
_template_signature_cached = lru_cache(maxsize=1024)(_template_signature)
_write_cached = lru_cache(maxsize=1024)(_write)


def comment_lines(text: str, style: Style) -> list[str]:
    lines = _lines(text)
    if style.is_full:  # TypeScript ends a comment at more kinds of line break.
        lines = [part for line in lines for part in LINE_BREAK.split(line)]
    return ["// " + line for line in lines]


def _lines(text: str) -> list[str]:
    """Rust's `lines`: only LF and CRLF end a line, and no empty line follows the last."""
    *ended, last = text.split("\n")
    return [line.removesuffix("\r") for line in ended] + ([last] if last else [])
