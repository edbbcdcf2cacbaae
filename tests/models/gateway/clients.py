"""Agents with their own client."""

import http.client
import json
from urllib.parse import urlsplit


def post(trial, path="/v1/chat/completions", body=None, headers=None, method="POST"):
    """The status and the bytes of the gateway's reply."""
    connection = http.client.HTTPConnection(urlsplit(trial.base_url).netloc)
    sent = {"Authorization": f"Bearer {trial.api_key}"} if headers is None else headers
    try:
        connection.request(method, path, json.dumps({"model": "m", **(body or {})}), sent)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def calling(times=1, tries=1, **body):
    """An agent that needs this many calls to succeed, and tries each so often."""

    def succeeds(trial):
        try:
            return post(trial, body=body)[0] == 200
        except (OSError, http.client.HTTPException):
            return False

    def agent(prompt, trial):
        return "ok" if all(any(succeeds(trial) for _ in range(tries)) for _ in range(times)) else "gave up"

    return agent


three_calls = calling(times=3)
