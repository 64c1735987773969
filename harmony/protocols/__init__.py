"""The APIs that clients speak. Each has `read`, from a body to a request, and `write`, which makes
the writer that turns the turn's events into that body's reply."""
