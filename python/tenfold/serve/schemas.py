"""The service's JSON, and how OpenAPI describes its bodies and refusals."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from .protocol import BINARY
from .refusals import CODES


class Refusal(BaseModel):
    error: str = Field(description="A code for programs.", json_schema_extra={"enum": [*CODES]})
    message: str = Field(description="The cause and the fix.")


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Info(BaseModel):
    version: str = Field(description="The server's Tenfold.")
    model: str = Field(description="The first 32 hex digits of the spec's SHA-256.")
    max_samples: int = Field(description="In one request.")
    max_request_bytes: int
    max_key_bytes: int


class StoredKeys(BaseModel):
    key_id: str = Field(description="The identifier in the keys' envelope, in hex.")


class Pending(BaseModel):
    state: Literal["queued", "running"]
    progress: float = Field(description="The fraction done.")
    location: str = Field(description="The path to GET for the outcome, below the service's URL.")


_BYTES = {BINARY: {"schema": {"type": "string", "format": "binary"}}}
Responses = dict[int | str, dict[str, Any]]
PENDING: Responses = {202: {"model": Pending, "description": "Not done yet. GET the `location`."}}


def takes(description: str) -> dict[str, Any]:
    return {"requestBody": {"required": True, "description": description, "content": _BYTES}}


def gives(description: str) -> Responses:
    return {200: {"description": description, "content": _BYTES}}


def refuses(*codes: str) -> Responses:
    responses: Responses = {}
    for status in sorted({CODES[code][0] for code in codes}):
        meanings = [f"`{code}`: {CODES[code][1]}" for code in codes if CODES[code][0] == status]
        responses[status] = {"model": Refusal, "description": " ".join(meanings)}
        if status in (429, 503):
            header = {"description": "Seconds to wait.", "schema": {"type": "integer"}}
            responses[status]["headers"] = {"Retry-After": header}
    # This also stands in for FastAPI's 422, which is never sent.
    return responses | {"default": {"model": Refusal, "description": "Any other refusal."}}
