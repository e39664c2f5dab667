"""Which interfaces the HTTP server may listen on, and where it says that it does."""

import ipaddress
import os

from pipeline.errors import ConfigError

ADDRESS_FILE = "selfplay_api.json"  # in the run folder, while the server is up
# The token is not an argument, since arguments are copied into config.yaml, every checkpoint and the trackers.
TOKEN_VARIABLE = "PIPELINE_SELFPLAY_TOKEN"
_SHORTEST_TOKEN = 16


def is_loopback(host: str) -> bool:
    """Return whether `host` is localhost or a loopback address. No name is looked up, as the answer could change."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def token_for(host: str) -> str | None:
    """Return the token from the environment, or None. A host that other machines can reach must have one."""
    token = os.environ.get(TOKEN_VARIABLE) or None
    if token is None and not is_loopback(host):
        raise ConfigError(
            f"SelfplayAPI: host={host} can be reached from other machines, so it needs a token. "
            f"Set {TOKEN_VARIABLE} to a secret, or use host=127.0.0.1."
        )
    if token and (len(token) < _SHORTEST_TOKEN or not all("!" <= character <= "~" for character in token)):
        raise ConfigError(
            f"{TOKEN_VARIABLE} is not allowed. Use {_SHORTEST_TOKEN} or more ASCII characters, no spaces."
        )
    return token
