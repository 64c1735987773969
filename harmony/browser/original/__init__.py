"""Applies the page's edits to the JSON that a conversation was read from, whatever its shape.

There is no writer for each shape. For each difference between the JSON's conversation and the
edited one, `proposals` offers small changes to the JSON, and one is taken only if the ordinary
reader then comes closer to the edited conversation. All else in the JSON stays as it was.
"""

from harmony.browser.original.editing import Edited, apply_edits, dump_like

__all__ = ["Edited", "apply_edits", "dump_like"]
