"""Reasoning as `encrypted_content`, for clients that send back nothing else of it.

It is encoded, not secret: the same item holds the text in the clear.
"""

import base64

_VERSION_1 = "harmony-1:"


def seal(reasoning: str) -> str:
    return _VERSION_1 + base64.b64encode(reasoning.encode(errors="replace")).decode()


def unseal(content: str) -> str | None:
    """None for what another server wrote."""
    if not content.startswith(_VERSION_1):
        return None
    try:
        return base64.b64decode(content.removeprefix(_VERSION_1), validate=True).decode()
    except ValueError:
        return None
