"""The pool of a self-play run, over HTTP. The server's libraries are imported only when it starts."""

import json
from typing import TYPE_CHECKING

from pipeline.callbacks.base import BaseCallback
from pipeline.config.arguments import whole_number
from pipeline.config.schema import Config
from pipeline.envs.recipe import Recipe
from pipeline.errors import ConfigError
from pipeline.files import write_atomically
from pipeline.imports import require_extra
from pipeline.selfplay.addresses import ADDRESS_FILE, token_for
from pipeline.selfplay.callback import SelfplayCallback, only_one
from pipeline.selfplay.strategies import configured_strategy

if TYPE_CHECKING:
    from pipeline.selfplay.server import Server

_HIGHEST_PORT = 65535


class SelfplayAPI(BaseCallback):
    """Serves the pool of the run's `SelfplayCallback` over HTTP.

    Port 0 is a free one. A `sample_strategy` replaces the SelfplayCallback's. Where each side has a pool, `side`
    names the one to serve, which by default is the first.
    """

    selfplay: SelfplayCallback
    address: str | None = None  # while it is serving
    _server: "Server | None" = None

    def __init__(
        self,
        host: str = "127.0.0.1",
        port: int | None = 0,
        sample_strategy: str | None = None,
        verbose: int = 0,
        side: str | None = None,
    ) -> None:
        super().__init__(verbose)
        if not isinstance(host, str) or not host:
            raise ConfigError(f"host={host} is not allowed. Use an address of this machine, such as 127.0.0.1.")
        self.host = host
        self.side = side
        self.port = 0 if port is None else whole_number("port", port, least=0)
        if self.port > _HIGHEST_PORT:
            raise ConfigError(f"port={port} is not allowed. Use up to {_HIGHEST_PORT}, or 0 for a free one.")
        self.sample_strategy = None if sample_strategy is None else configured_strategy(sample_strategy)

    def _link_to_others(self, callbacks: list[BaseCallback]) -> None:
        only_one(SelfplayAPI, callbacks)
        selfplay = only_one(SelfplayCallback, callbacks)
        if selfplay is None:
            raise ConfigError("SelfplayAPI serves a SelfplayCallback's pool. Use 'callbacks=[selfplay,selfplay_api]'.")
        self.selfplay = selfplay
        selfplay.sample_strategy = self.sample_strategy or selfplay.sample_strategy

    def check_before_run(self, config: Config, recipe: Recipe) -> None:
        require_extra("selfplay", "flask", "SelfplayAPI")
        token_for(self.host)

    def _on_training_start(self) -> None:
        from pipeline.selfplay.server import Server

        self._server = Server(self.selfplay.league_of(self.side), self.host, self.port)
        self.address = self._server.address
        write_atomically(self.agent.run_dir / ADDRESS_FILE, json.dumps({"address": self.address}).encode())
        self.logger.info("The self-play API is at %s", self.address)

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        if self._server is not None:
            self._server.close()
            self._server = None
            self.address = None
            (self.agent.run_dir / ADDRESS_FILE).unlink(missing_ok=True)
