"""The replies of OpenAI's Chat Completions, and of the APIs that copy its shape."""
