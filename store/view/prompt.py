"""What is sent to the model."""

from collections.abc import Callable
from typing import Any

from store.events import Json


class Prompt(dict[str, Any]):
    """The parameters to splat into an SDK call. It is the caller's own copy."""

    def __init__(
        self, request: Json, at: int, format: str, tokens: int | Callable[[], int], digest: str | None = None
    ) -> None:
        super().__init__(request)
        #: The id of the last event that it reflects.
        self.at = at
        self.format = format
        #: Set by `prepare` and `replay`.
        self.digest = digest
        #: Set by `replay`: whether this matches the digest recorded with the reply.
        self.exact: bool | None = None
        self._tokens = tokens

    @property
    def tokens(self) -> int:
        if not isinstance(self._tokens, int):
            self._tokens = self._tokens()
        return self._tokens

    def __reduce__(self) -> tuple[Any, ...]:
        return Prompt, (dict(self), self.at, self.format, self.tokens, self.digest), {"exact": self.exact}
