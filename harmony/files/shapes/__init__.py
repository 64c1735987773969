"""The layouts that a conversation is saved in. `table` lists them; the other modules read them."""
