"""Every way in which the service says no."""

from __future__ import annotations

from ..errors import Error

# Each code's HTTP status and meaning. The OpenAPI description is made from these.
CODES = {
    "malformed": (400, "The body or a parameter is damaged, incomplete or of another kind."),
    "secret_key": (400, "The body starts as a secret key does. None of it is kept."),
    "unauthorized": (401, "The bearer token is missing or unknown."),
    "foreign_host": (403, "A server without tokens was not addressed as loopback, or cannot tell."),
    "unknown_keys": (404, "This user has no such evaluation keys here."),
    "unknown_job": (404, "This user has no such job here."),
    "unknown_route": (404, "There is no such path."),
    "wrong_method": (405, "The path does not take this method."),
    "too_slow": (408, "The body stopped arriving."),
    "wrong_model": (409, "The body was made for another model."),
    "too_large": (413, "The body is over the limit."),
    "too_many": (429, "This user already holds their share of the queue."),
    "internal": (500, "The server failed, and logged why."),
    "overloaded": (503, "The queue, the memory or the disk is full."),
    "unavailable": (503, "The server is shutting down, or lacks its tokens, memory or disk."),
}


class ServiceError(Error):
    """A service could not start, could not be reached, or refused a request.

    `status` and `code` are those of the refusal, if there was one.
    """

    __module__ = "tenfold.serve"

    def __init__(
        self, message: str, status: int | None = None, code: str = "", retry_after: int = 0
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.retry_after = status, code, retry_after


def refusal(code: str, message: str, retry_after: int = 1) -> ServiceError:
    status = CODES[code][0]
    return ServiceError(message, status, code, retry_after if status in (429, 503) else 0)


def unknown_keys() -> ServiceError:
    """The same whether they never existed, were dropped, or are another user's."""
    return refusal(
        "unknown_keys",
        "the server does not hold these evaluation keys for you: they were never sent, were "
        "dropped, or are for another model. Make them from /v1/spec, and POST them to /v1/keys.",
    )
