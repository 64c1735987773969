"""JSON Schema: reading keywords, following references, and checking values."""
