"""How a handler ends a request with an error."""

from http import HTTPStatus


class Refusal(Exception):
    """Becomes a response with this status, and the message as its JSON `error`."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status
