"""chat.py ENDPOINT: types a question into llama-server's page in Chromium, and waits for the answer."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress

ENTER = "\ue007"
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--no-proxy-server", "--window-size=1200,900"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]


def call(url, body=None, method=None):
    data = None if body is None else json.dumps(body).encode()
    with OPENER.open(urllib.request.Request(url, data, method=method)) as response:
        return json.load(response)["value"]


def eventually(attempt, seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := attempt():
                return result
        time.sleep(0.5)
    return None


def chat(session, endpoint):
    def page_text():
        return call(f"{session}/execute/sync", {"script": "return document.body.innerText", "args": []})

    # The field takes no keys until the page has heard from the server.
    def type_question():
        field = {"using": "css selector", "value": "form textarea, form [contenteditable=true]"}
        (element,) = call(f"{session}/element", field).values()
        call(f"{session}/element/{element}/value", {"text": "What is the capital of France?" + ENTER})
        return True

    call(f"{session}/url", {"url": f"http://{endpoint}/"})
    assert eventually(type_question, 60), page_text()
    assert eventually(lambda: "Paris" in page_text(), 900), page_text()
    print(page_text())


def main(endpoint):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    driver = f"http://127.0.0.1:{port}"
    with subprocess.Popen(["chromedriver", f"--port={port}"]) as process:
        try:
            eventually(lambda: call(f"{driver}/status"), 30)
            capabilities = {"alwaysMatch": {"goog:chromeOptions": {"args": FLAGS}}}
            session = (
                f"{driver}/session/" + call(f"{driver}/session", {"capabilities": capabilities})["sessionId"]
            )
            try:
                chat(session, endpoint)
            finally:
                call(session, method="DELETE")
        finally:
            process.terminate()


if __name__ == "__main__":
    main(sys.argv[1])
