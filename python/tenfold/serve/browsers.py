"""What the service has for browsers: its pages, and which other origins may call it."""

from __future__ import annotations

from dataclasses import dataclass

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.staticfiles import StaticFiles

from . import docs, page

_READING = ["GET", "HEAD"]


@dataclass(frozen=True)
class Browsers:
    """As the arguments of `Service`."""

    page: bool = True
    digit_pad: bool = False
    origins: frozenset[str] = frozenset()


def add_routes(app: FastAPI, browsers: Browsers) -> None:
    """None needs a token, and none holds anything of the model."""
    if browsers.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=sorted(browsers.origins),
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["Authorization", "Content-Type"],
            expose_headers=["Content-Location", "Location", "Retry-After"],
        )

    @app.api_route("/docs", methods=_READING, include_in_schema=False)
    async def described() -> Response:
        return HTMLResponse(docs.render(app.openapi()), headers=docs.HEADERS)

    if not browsers.page:
        return
    static = StaticFiles(directory=page.FOLDER, check_dir=False)

    @app.api_route("/", methods=_READING, include_in_schema=False)
    async def index() -> Response:
        if not page.is_installed():
            return PlainTextResponse(f"{page.HOW_TO_GET}\n", 404)
        return HTMLResponse(page.index(digit_pad=browsers.digit_pad), headers=page.HEADERS)

    @app.api_route("/static/{name}", methods=_READING, include_in_schema=False)
    async def file(request: Request, name: str) -> Response:
        if not (path := page.files().get(name)):
            raise HTTPException(404)
        response = await static.get_response(name, request.scope)
        response.headers.update(page.HEADERS | {"Content-Type": page.TYPES[path.suffix]})
        return response
