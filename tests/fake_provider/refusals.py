"""Errors, in each provider's words."""

_ANTHROPIC_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class Refusal(Exception):
    """Ends the handling of a request. `fields` join or replace those of the provider's error object."""

    def __init__(self, message, status=400, **fields):
        super().__init__(message)
        self.message, self.status, self.fields = message, status, fields

    def body(self, format):
        error = {"type": _ANTHROPIC_TYPES.get(self.status, "api_error"), "message": self.message}
        if format == "anthropic":
            return {"type": "error", "error": error | self.fields}
        return {"error": error | {"param": None, "code": None} | self.fields}


OVERFLOWS = {
    "anthropic": lambda tokens, window: Refusal(f"prompt is too long: {tokens} tokens > {window} maximum"),
    "openai": lambda tokens, window: Refusal(
        f"Input tokens exceed the configured limit of {window} tokens. Your messages resulted in {tokens} tokens. "
        "Please reduce the length of the messages.",
        param="messages",
        code="context_length_exceeded",
    ),
    "vllm": lambda tokens, window: Refusal(
        f"This model's maximum context length is {window} tokens. However, your request has {tokens} input tokens. "
        "Please reduce the length of the input messages.",
        type="BadRequestError",
        code=400,
    ),
    "llama.cpp": lambda tokens, window: Refusal(
        "the request exceeds the available context size, try increasing it",
        type="exceed_context_size_error",
        code=400,
        n_prompt_tokens=tokens,
        n_ctx=window,
    ),
}


def require(condition, message):
    if not condition:
        raise Refusal(message)
