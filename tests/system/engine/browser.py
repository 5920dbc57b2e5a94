"""Dagster's UI for a project, and a headless Chromium to drive it."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

OFFLINE_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


def wait_until(condition, timeout_seconds=240, interval_seconds=0.25):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(interval_seconds)
    return result


@contextmanager
def start_server(command, **options):
    """Run `command` with an unused `--port`, and yield its address once it is listening."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
    options.setdefault("preexec_fn", lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    server = subprocess.Popen(
        [*map(str, command), "--port", str(port)], start_new_session=True, **options
    )

    def is_listening():
        assert server.poll() is None, "the server stopped"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(is_listening)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        try:
            server.wait(60)
        except subprocess.TimeoutExpired:
            os.killpg(server.pid, signal.SIGKILL)
            raise


@contextmanager
def open_page(address):
    """Yield a page, and the list of its requests to other hosts, which are aborted."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=OFFLINE_ARGUMENTS
        )
        page = browser.new_page(viewport={"width": 1600, "height": 1000}, base_url=address)
        page.set_default_timeout(60_000)
        external_requests = []

        def abort_request(route):
            external_requests.append(route.request.url)
            route.abort()

        page.route(lambda url: not url.startswith(address), abort_request)
        yield page, external_requests
        browser.close()
