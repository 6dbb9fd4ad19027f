"""The routes, put together."""

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

from orchestrator.errors import SweepError
from orchestrator.web import files
from orchestrator.web.confinement import open_confined
from orchestrator.web.context import Site
from orchestrator.web.guard import Guard
from orchestrator.web.problems import problem


def create_app(location: str, token: str | None = None) -> FastAPI:
    # FastAPI's own pages for the API load their scripts from the internet.
    app = FastAPI(title="sweep", docs_url=None, redoc_url=None)
    app.state.site = Site(open_confined(location))
    app.include_router(files.router)
    app.add_middleware(Guard, token=token)

    @app.exception_handler(HTTPException)
    def refused(request: Request, error: HTTPException) -> Response:
        return problem(request, error.status_code, error.detail, error.headers)

    @app.exception_handler(SweepError)
    def failed(request: Request, error: SweepError) -> Response:
        return problem(request, 500, str(error))

    return app
