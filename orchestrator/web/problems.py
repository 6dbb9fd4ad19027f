"""Errors, as JSON or as a page."""

from collections.abc import Mapping

from starlette.requests import Request
from starlette.responses import JSONResponse, Response


def is_page(request: Request) -> bool:
    return not request.scope["path"].startswith(("/api/", "/store/", "/static/", "/openapi.json"))


def problem(
    request: Request, status: int, message: str, headers: Mapping[str, str] | None = None
) -> Response:
    return JSONResponse({"error": message}, status, headers)
