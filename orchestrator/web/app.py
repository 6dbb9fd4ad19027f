"""The routes, put together."""

from importlib.metadata import version

from fastapi import FastAPI
from pydantic import BaseModel

from orchestrator.web import api, downloads, files, history_pages, rendering, run_pages
from orchestrator.web.confinement import open_confined
from orchestrator.web.context import Site
from orchestrator.web.guard import Guard
from orchestrator.web.problems import handle_errors


class Problem(BaseModel):
    error: str


def create_app(location: str, token: str | None = None) -> FastAPI:
    app = FastAPI(
        title="sweep",
        summary="A store's runs, comparisons, history and nights. It only reads.",
        version=version("sweep-orchestrator"),
        responses={"default": {"model": Problem, "description": "What went wrong"}},
        # FastAPI's own pages for the API load their scripts from the internet.
        docs_url=None,
        redoc_url=None,
    )
    store = open_confined(location)
    store.run_ids()  # A store that cannot be read is an error now, and not on every page.
    app.state.site = Site(store)
    for routes in (files, api, downloads, run_pages, history_pages, rendering):
        app.include_router(routes.router)
    app.add_middleware(Guard, token=token)
    handle_errors(app)
    return app
