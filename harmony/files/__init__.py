"""Reads conversations, model output and datasets from files as people save them."""

from harmony.files.errors import FileError
from harmony.files.figures import RowFigures, measure_row
from harmony.files.log import Log
from harmony.files.output import Output, holds_output, read_output, read_outputs
from harmony.files.reading import Reading
from harmony.files.rows import Row, read_conversation, read_rows
from harmony.files.shapes.table import SHAPES
from harmony.files.summary import Summary, summarise
from harmony.files.text import decode_text
from harmony.files.training import RowEncoder

__all__ = [
    "SHAPES",
    "FileError",
    "Log",
    "Output",
    "Reading",
    "Row",
    "RowEncoder",
    "RowFigures",
    "Summary",
    "decode_text",
    "holds_output",
    "measure_row",
    "read_conversation",
    "read_output",
    "read_outputs",
    "read_rows",
    "summarise",
]
