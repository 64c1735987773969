"""An HTTP reply, as both transports give it."""

from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple


class HttpResponse(NamedTuple):
    status: int
    # By their names in lower case.
    headers: Mapping[str, str]
    body: AsyncIterator[bytes]
