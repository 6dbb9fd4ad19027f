"""Listening."""

import ipaddress
import socket

import uvicorn
from fastapi import FastAPI

from orchestrator.model.errors import UsageError
from orchestrator.store.backends.served import TOKEN_VARIABLE


def listen(host: str, port: int, *, has_token: bool) -> socket.socket:
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0])  # IPv4 first
        if not has_token and not ipaddress.ip_address(address[0]).is_loopback:
            raise UsageError(
                f"Other machines could reach {host}, so it needs a token. "
                f"Put a secret in {TOKEN_VARIABLE}, such as one from `openssl rand -hex 16`."
            )
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise UsageError(
            f"Cannot listen on {host}, port {port}: {reason}. Choose another --host or --port."
        ) from None


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if ipaddress.ip_address(host).is_unspecified:
        host = socket.gethostname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def make_server(app: FastAPI) -> uvicorn.Server:
    # An access log would hold the tokens that come in addresses.
    config = uvicorn.Config(
        app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=2
    )
    return uvicorn.Server(config)
