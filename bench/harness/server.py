"""llama.cpp's servers, on loopback."""

import http.client
import json
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from . import BenchError
from .rig import Contender, Program, Rig

LOOPBACK = "127.0.0.1"


class Server:
    def __init__(self, program: Program, port: int) -> None:
        self.program, self.port = program, port
        self.endpoint = f"{LOOPBACK}:{port}"

    def request(self, method: str, path: str, body: object = None) -> tuple[int, Any]:
        with closing(http.client.HTTPConnection(self.endpoint)) as connection:
            connection.request(
                method, path, json.dumps(body) if body else None, {"Content-Type": "application/json"}
            )
            response = connection.getresponse()
            return response.status, json.load(response)

    def post(self, path: str, **body: object) -> Any:
        status, answer = self.request("POST", path, body)
        if status != http.client.OK:
            raise BenchError(f"{path} gave status {status}: {answer}")
        return answer

    def is_ready(self, speaks_http: bool) -> bool:
        with suppress(ConnectionError):
            if speaks_http:
                return self.request("GET", "/health")[0] == http.client.OK
            socket.create_connection((LOOPBACK, self.port)).close()
            return True
        return False


@contextmanager
def serve(rig: Rig, contender: Contender, program: str, arguments: Sequence[object]) -> Iterator[Server]:
    """Starts llama-server or ggml-rpc-server on the contender's device, and waits until it answers."""
    with socket.create_server((LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    address = ["--host", LOOPBACK, "--port", port]
    command = [rig.llama_bin / program, "--device", contender.llama_device, *address, *arguments]
    server = Server(Program(rig, contender, command), port)
    try:
        while not server.is_ready(speaks_http=program == "llama-server"):
            if server.program.process.poll() is not None:
                server.program.finish()
                raise BenchError(f"{program} ended before it was ready")
            time.sleep(0.1)
        yield server
    finally:
        server.program.process.terminate()
        server.program.finish(check=False)
