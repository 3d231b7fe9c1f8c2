"""The models that `init`, help and messages name. Each is in service and has a listed price."""

CLAUDE = "claude-sonnet-5-5"
SMALL_CLAUDE = "claude-haiku-5-5"
GPT = "gpt-6.1-sol"
SMALL_GPT = "gpt-6.1-terra"
GEMINI = "gemini-4-carbon"
SMALL_GEMINI = "gemini-3.8-flash"
