"""The rows of a dataset on the Hugging Face Hub, streamed by the `datasets` library."""

import os
import re
from collections.abc import Iterator

from harmony.errors import InputError, MissingExtraError
from harmony.files import Row
from harmony.files.paths import SHARD_SUFFIXES
from harmony.files.records import record_of
from harmony.files.rows import rows_of, suffix_of
from harmony.files.tables import from_table


def is_hub_id(name: str) -> bool:
    """`owner/name`, unless that is a path here, or could be a mistyped one."""
    is_like_a_path = suffix_of(name) in SHARD_SUFFIXES or os.path.isdir(name.partition("/")[0])
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name)) and not is_like_a_path


def hub_rows(name: str, split: str, subset: str | None) -> Iterator[Row]:
    try:
        import datasets
    except ImportError:
        raise MissingExtraError(f"{name} is no file, and a dataset from the Hub", "hub") from None

    def rows() -> Iterator[object]:
        try:
            yield from datasets.load_dataset(name, subset, split=split, streaming=True)
        except Exception as error:  # Of `datasets`, the Hub's client, HTTP or Arrow.
            raise InputError(
                f"{name} is no file, and the Hub's dataset cannot be read: {error}"
            ) from None

    return rows_of((record_of(from_table(row), n) for n, row in enumerate(rows(), 1)), name)
