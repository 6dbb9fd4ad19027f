"""`sweep serve`."""

import os
from typing import Annotated

import typer

from orchestrator.cli import options
from orchestrator.cluster.exiting import skip_python_shutdown
from orchestrator.model.commands import DEFAULT_STORE


def serve(
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="0 picks a free one.")
    ] = 8321,
    host: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS",
            help="Where to listen. Any address but loopback needs a token in `SWEEP_TOKEN`.",
        ),
    ] = "127.0.0.1",
    store: options.StoreLocation = DEFAULT_STORE,
) -> None:
    """Publish the store: a dashboard, a JSON API and downloads.

    It only reads, and its pages need no internet. It serves only the files of runs and nights,
    and follows no symbolic link.

    Once no run is running, it reads each sweep's latest run and history ahead. The first view of
    any other large run takes as long as its command does.

    Example: `sweep serve`

    Example: `SWEEP_TOKEN=secret sweep serve --host 0.0.0.0 --store s3://bench/results`
    """
    from orchestrator.store.backends.served import TOKEN_VARIABLE
    from orchestrator.web.app import address_of, create_app, listen, make_server

    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    skip_python_shutdown()  # A thread may be reading a run at any time.
    with listen(host, port, has_token=token is not None) as listener:
        server = make_server(create_app(store, token, reads_ahead=True))
        print(f"Serving {store} at {address_of(listener)}", flush=True)
        server.run([listener])
