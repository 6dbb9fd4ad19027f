"""What every route is given."""

from typing import Annotated, cast

from fastapi import Depends, Request

from orchestrator.store.runs import Store


class Site:
    def __init__(self, store: Store) -> None:
        self.store = store


async def _site(request: Request) -> Site:
    return cast("Site", request.app.state.site)


SiteOf = Annotated[Site, Depends(_site)]
