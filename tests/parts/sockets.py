"""A step over a WebSocket."""

import json

from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect


def step_over_socket(server, session, **options):
    url = f"ws://127.0.0.1:{server.port}/v1/sessions/{session}/stream"
    try:
        with connect(url, proxy=None, **options) as socket:
            socket.send(json.dumps({"values": {"cpu": 50}}))
            assert "prediction" in json.loads(socket.recv(60))
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code
