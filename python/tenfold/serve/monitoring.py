"""The request log and the metrics. Neither holds any text that a client chose."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Callable
from datetime import datetime, timezone

import prometheus_client as prometheus
from starlette.types import ASGIApp, Message, Receive, Scope, Send

REQUEST_LOG = logging.getLogger("tenfold.serve.requests")
_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
_PAGES = {"/docs", "/openapi.json"}
_SECONDS = (0.005, 0.02, 0.05, 0.2, 1, 5, 20, 60, 300, 1800)


class Metrics:
    """Totals only: a label for each user would tell users of each other."""

    def __init__(self) -> None:
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self.requests = prometheus.Counter(
            "tenfold_requests", "HTTP requests.", ["method", "route", "status"], registry=registry
        )
        self.request_seconds = prometheus.Histogram(
            "tenfold_request_seconds",
            "Time to answer, with waiting.",
            ["route"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.job_seconds = prometheus.Histogram(
            "tenfold_job_seconds", "Time to compute a job.", buckets=_SECONDS, registry=registry
        )
        self.samples = prometheus.Counter("tenfold_samples", "Samples computed.", registry=registry)
        self.keys_received = prometheus.Counter(
            "tenfold_keys_received", "Sets of keys accepted.", registry=registry
        )

    def gauge(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        prometheus.Gauge(f"tenfold_{name}", meaning, registry=self.registry).set_function(read)


class Observed:
    """Middleware that counts and logs each request, by its route's template and never its path."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status, received, sent = time.perf_counter(), 500, 0, 0
        notes = scope.setdefault("state", {})

        async def receiving() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            return message

        async def sending(message: Message) -> None:
            nonlocal status, sent
            status = message.get("status", status)
            sent += len(message.get("body", b""))
            await send(message)

        try:
            await self._app(scope, receiving, sending)
        finally:
            seconds = time.perf_counter() - began
            method = scope["method"] if scope["method"] in _METHODS else "other"
            page = scope["path"] if scope["path"] in _PAGES else "other"
            route = getattr(scope.get("route"), "path", page)
            self._metrics.requests.labels(method, route, status).inc()
            self._metrics.request_seconds.labels(route).observe(seconds)
            entry = {
                "time": datetime.now(timezone.utc).isoformat(timespec="milliseconds"),
                "address": (scope.get("client") or [None])[0],
                "user": notes.get("user"),
                "method": method,
                "route": route,
                "status": status,
                "error": notes.get("error"),
                "received": received,
                "sent": sent,
                "seconds": round(seconds, 4),
            }
            REQUEST_LOG.info("%s", json.dumps(entry))
