"""A client of the self-play API."""

import requests


def call(address, route, body=None, **options):
    with requests.Session() as session:
        session.trust_env = False  # no proxy
        method = "GET" if body is None and "data" not in options else "POST"
        return session.request(method, address + route, json=body, timeout=30, **options)
