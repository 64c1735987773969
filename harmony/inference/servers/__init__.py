"""What a model must offer, and the servers that offer it over HTTP."""
