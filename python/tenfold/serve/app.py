"""The routes."""

from typing import Annotated

import prometheus_client as prometheus
from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.models import HTTPBearer
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.security.base import SecurityBase
from starlette.exceptions import HTTPException

from .._native import VERSION
from .backend import Backend, check_of
from .bodies import binary_response
from .browsers import Browsers, add_routes
from .jobs import Job
from .monitoring import Observed
from .protocol import MAX_WAIT_SECONDS, fingerprint
from .proxies import check_local, reference
from .refusals import ServiceError, refusal, unknown_keys
from .schemas import PENDING, Health, Info, Pending, Responses, StoredKeys, gives, refuses, takes
from .shares import ANYONE, Name
from .tokens import Tokens

_DESCRIPTION = """Computes a model on encrypted inputs. Fetch the spec, make keys from it, send the
evaluation keys once, and then send requests. Bodies are Tenfold's files, as raw bytes."""
_BODY = (
    "malformed",
    "secret_key",
    "too_slow",
    "wrong_model",
    "too_large",
    "too_many",
    "overloaded",
)
_OUTCOME = ("malformed", "wrong_model", "unknown_keys", "overloaded", "internal")

Wait = Annotated[
    float, Query(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait before answering 202.")
]


async def _refuse(request: Request, error: Exception) -> Response:
    headers: dict[str, str] = {}
    if isinstance(error, RequestValidationError):
        error = refusal("malformed", f"wait must be from 0 to {MAX_WAIT_SECONDS} seconds.")
    elif isinstance(error, HTTPException):
        headers.update(error.headers or {})
        code = "wrong_method" if error.status_code == 405 else "unknown_route"
        advice = "/docs lists them. A proxy must strip any prefix from the path."
        error = refusal(code, f"no route has this path and method. {advice}")
    elif isinstance(error, MemoryError):
        error = refusal("overloaded", "the server ran short of memory. Try again later.", 5)
    elif not isinstance(error, ServiceError):
        error = refusal("internal", "the server failed. Tell its operator.")
    request.state.error = error.code
    if error.retry_after:
        headers["Retry-After"] = str(error.retry_after)
    if error.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    return JSONResponse({"error": error.code, "message": str(error)}, error.status or 500, headers)


def _pending(request: Request, job: Job, path: str) -> Response:
    pending = Pending(
        state="queued" if job.started is None else "running",
        progress=round(job.progress(), 3),
        location=path,
    )
    return JSONResponse(pending.model_dump(), 202, {"Location": reference(request, path)})


class _Bearer(SecurityBase):
    """Gives the token's user, by a name that is safe in any file system."""

    def __init__(self, tokens: Tokens) -> None:
        self.model, self.scheme_name, self._tokens = HTTPBearer(), "token", tokens

    async def __call__(self, request: Request) -> str:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        name = self._tokens.user(token.strip() if scheme.lower() == "bearer" else None)
        request.state.user = name
        return fingerprint(name.encode())


def create_app(backend: Backend, tokens: Tokens | None, browsers: Browsers) -> FastAPI:
    app = FastAPI(
        title="Tenfold",
        version=VERSION,
        description=_DESCRIPTION,
        # Relative, here and in /docs, so that they hold under any prefix that a proxy adds.
        servers=[{"url": "."}],
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    add_routes(app, browsers)
    app.add_middleware(Observed, metrics=backend.metrics)
    for kind in (ServiceError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _refuse)

    async def anyone(request: Request) -> str:
        check_local(request, browsers.origins)
        return ANYONE

    known = Depends(_Bearer(tokens) if tokens else anyone)
    jobs, store, capacity = backend.jobs, backend.store, backend.capacity

    def errors(*codes: str) -> Responses:
        return refuses(*codes, "unauthorized" if tokens else "foreign_host", "unavailable")

    async def keys_state(
        request: Request, name: Name, check: Job | None, wait: float, status: int
    ) -> Response:
        path = f"/v1/keys/{name[1]}"
        if check and await jobs.result(check, wait) is None:
            return _pending(request, check, path)
        if not store.find(name):
            raise unknown_keys()
        return JSONResponse({"key_id": name[1]}, status, {"Location": reference(request, path)})

    async def job_state(request: Request, job: Job, wait: float) -> Response:
        path = f"/v1/jobs/{job.name[1]}"
        if (reply := await jobs.result(job, wait)) is None:
            return _pending(request, job, path)
        return binary_response(reply, {"Content-Location": reference(request, path)})

    def find_job(user: str, job_id: str) -> Job:
        if job := job_id.isalnum() and jobs.find((user, job_id)):
            return job
        message = "you have no such job: it has expired, or the server restarted. Send it again."
        raise refusal("unknown_job", message)

    @app.head("/health", include_in_schema=False)
    @app.get("/health", responses=refuses("unavailable"))
    async def health() -> Health:
        """Whether a new client would be served. It needs no token, and also takes HEAD."""
        backend.check_health()
        if tokens:
            tokens.users()
        return Health()

    @app.get("/metrics", dependencies=[known], response_class=PlainTextResponse, responses=errors())
    async def metrics() -> Response:
        """Totals in Prometheus's text format."""
        text = prometheus.generate_latest(backend.metrics.registry)
        return Response(text, media_type="text/plain; version=0.0.4")

    @app.get("/v1/info", dependencies=[known], responses=errors())
    async def info() -> Info:
        """Which model is served, and the limits on bodies."""
        return Info(
            version=VERSION,
            model=backend.fingerprint,
            max_samples=capacity.samples,
            max_request_bytes=capacity.request_bytes,
            max_key_bytes=capacity.key_bytes,
        )

    @app.get(
        "/v1/spec",
        dependencies=[known],
        response_class=Response,
        responses=gives("The spec.") | errors(),
    )
    async def spec() -> Response:
        """All that a client needs to make keys and requests. It holds no weights."""
        return binary_response(backend.spec, {})

    @app.post(
        "/v1/keys",
        status_code=201,
        response_model=StoredKeys,
        responses={200: {"model": StoredKeys, "description": "Already here, and left unchanged."}}
        | PENDING
        | errors(*_BODY, "internal"),
        openapi_extra=takes("Evaluation keys. Never the secret key."),
    )
    async def send_keys(request: Request, wait: Wait = 30, user: str = known) -> Response:
        """Checks a client's evaluation keys, and keeps them for this user."""
        name, check = await backend.receive_keys(user, request)
        return await keys_state(request, name, check, wait, 201 if check else 200)

    @app.get("/v1/keys/{key_id}", response_model=StoredKeys, responses=PENDING | errors(*_OUTCOME))
    async def find_keys(
        request: Request, key_id: str, wait: Wait = 0, user: str = known
    ) -> Response:
        """Whether the server holds these keys for this user."""
        name = user, key_id
        return await keys_state(request, name, jobs.find(check_of(name)), wait, 200)

    @app.delete("/v1/keys/{key_id}", status_code=204, responses=errors("unknown_keys"))
    async def remove_keys(key_id: str, user: str = known) -> None:
        """Removes them from disk and memory, once the jobs already accepted have ended."""
        if not (keys := store.find((user, key_id))):
            raise unknown_keys()
        store.retire(keys)

    reply = gives("The encrypted reply.") | PENDING

    @app.post(
        "/v1/jobs",
        response_class=Response,
        responses=reply | errors(*_BODY, "unknown_keys", "internal"),
        openapi_extra=takes("An encrypted request."),
    )
    async def send_job(request: Request, wait: Wait = 30, user: str = known) -> Response:
        """Computes a request. The same bytes again join the same job, which runs once.

        The job's identifier is the first 32 hex digits of the body's SHA-256.
        """
        return await job_state(request, await backend.receive_request(user, request), wait)

    @app.get(
        "/v1/jobs/{job_id}",
        response_class=Response,
        responses=reply | errors(*_OUTCOME, "unknown_job"),
    )
    async def fetch_job(
        request: Request, job_id: str, wait: Wait = 0, user: str = known
    ) -> Response:
        """A job's reply, or how far it has come."""
        return await job_state(request, find_job(user, job_id), wait)

    @app.delete("/v1/jobs/{job_id}", status_code=204, responses=PENDING | errors("unknown_job"))
    async def cancel_job(request: Request, job_id: str, user: str = known) -> Response:
        """Cancels a job, waiting or running, or drops its reply. 202 means that it is stopping."""
        job = find_job(user, job_id)
        if await jobs.cancel(job):
            return Response(None, 204)
        return _pending(request, job, f"/v1/jobs/{job_id}")

    # Routes are tried in order, and nearly every request is a job.
    app.router.routes.sort(key=lambda route: getattr(route, "path", "") != "/v1/jobs")
    return app
