"""The APIs that clients speak. Each has its `FIELDS`, and `read`, from a body to a `Request`."""
