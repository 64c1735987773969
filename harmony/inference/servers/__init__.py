"""Backends that reach a model over HTTP, one module for each kind of server."""
