"""The requests of each API, read as conversations and written from them."""
