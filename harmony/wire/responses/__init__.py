"""The replies of OpenAI's Responses."""
