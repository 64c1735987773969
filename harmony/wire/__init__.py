"""The formats in which requests and replies travel. Nothing here does I/O."""
