"""OpenRL's routes under /selfplay/, and one for the ratings."""

import hmac
import json
import logging
from collections.abc import Mapping
from typing import Any

from flask import Flask, Response, abort, jsonify, request
from werkzeug.exceptions import HTTPException

from pipeline.errors import ConfigError
from pipeline.selfplay.addresses import is_loopback
from pipeline.selfplay.errors import NameTaken, NotReady, OutsidePool
from pipeline.selfplay.league import League
from pipeline.selfplay.players import NAME, NAME_RULE

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 16 << 10
_STATUS: dict[type, int] = {OutsidePool: 403, NameTaken: 409, NotReady: 503}
_KINDS: dict[type, str] = {str: "a string", dict: "an object", list: "a list"}


def build_app(league: League, token: str | None) -> Flask:
    """Return the Flask application that serves a league. With a token, every request must carry it."""
    app = Flask(__name__, static_folder=None)
    app.debug = False  # whatever FLASK_DEBUG says
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES + 1  # Werkzeug cuts a chunked body there with no error
    app.before_request(lambda: _admit(token))
    app.register_error_handler(Exception, _answer_error)

    @app.post("/selfplay/set_sample_strategy")
    def set_sample_strategy() -> dict[str, Any]:
        league.set_strategy(_field(_body(), "sample_strategy", str))
        return {"success": True}

    @app.post("/selfplay/add_opponent")
    def add_opponent() -> dict[str, Any]:
        body = _body()
        opponent_id = _name(body, "opponent_id")
        info = _field(body, "opponent_info", dict)
        path = _field(info, "opponent_path", str)
        if not path.isprintable():
            abort(400, "opponent_path holds a character that cannot be printed.")
        added = league.add_guest(opponent_id, path, _name(info, "opponent_type"))
        return {"success": True, "message": f"{opponent_id} has joined the pool, as {added.opponent_path}."}

    @app.get("/selfplay/get_opponent")
    def get_opponent() -> dict[str, Any]:
        opponent = league.draw()
        return {key: getattr(opponent, key) for key in ("opponent_id", "opponent_path", "opponent_type")}

    @app.post("/selfplay/add_battle_result")
    def add_battle_result() -> dict[str, Any]:
        info = _field(_body(), "battle_info", dict)
        winners = _field(info, "winner_ids", list)
        losers = _field(info, "loser_ids", list)
        ids = [*winners, *losers]
        if not winners or len(ids) != 2 or not all(isinstance(each, str) for each in ids) or ids[0] == ids[1]:
            abort(400, "Give the ids of two different players: a winner and a loser, or for a draw two winners.")
        league.add_battle(ids[0], ids[1], outcome=1 if losers else 0)
        return {"success": True}

    @app.get("/selfplay/get_ratings")
    def get_ratings() -> dict[str, Any]:
        standings = league.standings()
        opponents = [each for each in standings["opponents"] if each["left"] is None]
        for each in opponents:
            del each["left"]
        return {key: standings[key] for key in ("sample_strategy", "learner")} | {"opponents": opponents}

    return app


def _admit(token: str | None) -> None:
    """Refuse a request that lacks the token or, where there is none, is not addressed to loopback."""
    if token:
        offered = request.headers.get("Authorization", "")
        if not hmac.compare_digest(offered.encode(), f"Bearer {token}".encode()):
            abort(401, "The token is missing or wrong. Send the header Authorization: Bearer TOKEN.")
        return
    # A web page can point a name of its own at this machine, but its requests then carry that name.
    host = request.host
    if not is_loopback(host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]):
        abort(403, "Without a token, the Host header must be localhost or a loopback address.")


def _body() -> dict[str, Any]:
    """Return the request's body, which must be a small JSON object."""
    if not request.is_json:  # which a web page cannot send to another site unasked
        abort(415, "Send JSON, with the header Content-Type: application/json.")
    if (request.content_length or 0) > MAX_BODY_BYTES or len(request.get_data()) > MAX_BODY_BYTES:
        abort(413, f"The body is larger than {MAX_BODY_BYTES} bytes.")
    try:
        body = json.loads(request.get_data())  # Werkzeug has cached it
    except (ValueError, RecursionError):
        abort(400, "The body is not valid JSON.")
    if not isinstance(body, dict):
        abort(400, "The body must be a JSON object.")
    return body


def _field(body: Mapping[str, Any], key: str, kind: type) -> Any:
    if not isinstance(body.get(key), kind):
        abort(400, f"{key} {'has the wrong type' if key in body else 'is missing'}. Give {_KINDS[kind]}.")
    return body[key]


def _name(body: Mapping[str, Any], key: str) -> str:
    name = _field(body, key, str)
    if not NAME.fullmatch(name):
        abort(400, f"{key} is not allowed. Use {NAME_RULE}.")
    return name


def _answer_error(error: Exception) -> Response:
    """Turn any error into a JSON response with a fitting status."""
    headers: list[tuple[str, str]] = []
    if isinstance(error, HTTPException):
        status = error.code or 500
        message = error.description
        headers = [header for header in error.get_headers() if header[0] != "Content-Type"]
    elif isinstance(error, ConfigError):
        status = _STATUS.get(type(error), 400)
        message = str(error)
    else:
        log.error("The self-play API failed on %s.", request.path, exc_info=error)
        status = 500
        message = "The request failed. The run's log has the cause."
    response = jsonify(success=False, error=message)
    response.status_code = status
    response.headers.extend([*headers, ("WWW-Authenticate", "Bearer")] if status == 401 else headers)
    return response
