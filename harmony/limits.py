"""Limits, all far above real use. Past one comes a `LimitError`."""

from harmony.errors import LimitError

# One text, file or dataset row. The whole context window is about 4 MB of English.
MAX_INPUT_BYTES = 64 * 1024 * 1024

# Levels of JSON nesting in a schema, `$ref` followed. The reference stops just short of this.
MAX_SCHEMA_DEPTH = 128

# Levels of nesting in any JSON that we read.
MAX_JSON_DEPTH = 200

# Subschemas that one tool may grow to when its `$ref`s are written out.
MAX_REF_EXPANSION = 50_000

# Characters that all the tools of a prompt may gain that way: four times the models' context.
MAX_REF_GROWTH = 2_000_000

# One `pattern` in a schema, and the time that all the patterns of one check may take.
MAX_PATTERN_LENGTH = 4096
MAX_PATTERN_SECONDS = 0.25

# How far the parser looks, in text, for the backticks that would make a control token a quotation.
MAX_QUOTED_CHARACTERS = 65_536

# What one call of a tool's code may give back: characters of text, and plots.
MAX_TOOL_OUTPUT = 20_000
MAX_TOOL_IMAGES = 8


def check_input_size(size: int, what: str, unit: str = "bytes") -> None:
    if size > MAX_INPUT_BYTES:
        raise LimitError(
            f"{what} is over the limit of {MAX_INPUT_BYTES:,} {unit}. Split it into smaller parts."
        )


def schema_too_deep() -> LimitError:
    return LimitError(
        f"the schema nests more than {MAX_SCHEMA_DEPTH} levels deep, or holds itself. "
        "Flatten it, or write recursion with $ref."
    )
