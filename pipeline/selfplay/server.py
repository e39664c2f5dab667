"""Serving the routes from threads of the main process."""

import ipaddress
import logging
import socket
import threading
from typing import Any

from werkzeug.serving import WSGIRequestHandler, make_server

from pipeline.errors import ConfigError
from pipeline.selfplay.addresses import token_for
from pipeline.selfplay.league import League
from pipeline.selfplay.routes import build_app

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1  # the longest that closing takes


class _Handler(WSGIRequestHandler):
    timeout = 10  # seconds, after which a silent client loses its thread

    def log(self, type: str, message: str, *args: Any) -> None:
        log.debug(message, *args)


class Server:
    """An HTTP server for a league, which runs from its creation until `close`. Port 0 picks a free port."""

    def __init__(self, league: League, host: str, port: int) -> None:
        app = build_app(league, token_for(host))
        host = "127.0.0.1" if host.lower() == "localhost" else host
        # The socket is bound here, because Werkzeug exits the process if it cannot bind.
        try:
            listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            raise ConfigError(
                f"SelfplayAPI cannot listen on host={host} port={port}: {error.strerror}. "
                "Use an address of this machine, and port=0 for a free port."
            ) from None
        with listener:
            host, port = listener.getsockname()[:2]
            self._server = make_server(host, port, app, threaded=True, request_handler=_Handler, fd=listener.fileno())
        if ipaddress.ip_address(host).is_unspecified:
            host = socket.gethostname()
        if ":" in host:  # IPv6
            host = f"[{host}]"
        self.address = f"http://{host}:{port}/selfplay/"
        self._thread = threading.Thread(
            target=self._server.serve_forever, args=(_POLL_SECONDS,), name="selfplay-api", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        self._server.shutdown()
        self._thread.join()  # which closes the socket
