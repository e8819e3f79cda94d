"""A Conveyor worker that needs only Python's standard library.

It counts the words of each job's `data.lines`, and reports its progress and output.
Run it with CONVEYOR_URL and CONVEYOR_TOKEN set, as: python3 worker.py QUEUE [LOCK_DURATION]
"""

import http.client
import itertools
import json
import os
import socket
import sys
import threading
import time
import traceback
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable
from typing import Any

URL = os.environ["CONVEYOR_URL"].rstrip("/")
HEADERS = {"Authorization": f"Bearer {os.environ['CONVEYOR_TOKEN']}"}


class LeaseLost(Exception):
    """The job has ended, or has been given to another worker."""


def post(path: str, **body: Any) -> Any:
    """Sends a request until the server answers. A lease's requests are all safe to repeat."""
    request = urllib.request.Request(URL + path, json.dumps(body, allow_nan=False).encode(), HEADERS)
    while True:
        try:
            with urllib.request.urlopen(request, timeout=60) as response:
                return json.loads(response.read() or "null")
        except urllib.error.HTTPError as error:
            if error.code == 409:
                raise LeaseLost from error
            if error.code < 502 and error.code != 429:
                raise RuntimeError(error.read().decode()) from error
        except (OSError, http.client.HTTPException) as error:
            print(f"The server did not answer: {error}", file=sys.stderr)
        time.sleep(0.5)


def count_words(data: Any, report: Callable[..., None], stop: threading.Event) -> int:
    """The handler. Replace it with your own."""
    total = 0
    for done, line in enumerate(data["lines"], 1):
        total += len(line.split())
        report(progress=100 * done / len(data["lines"]), output=[{"line": line, "total": total}])
        if stop.wait(data.get("pause", 0)):
            break
    return total


def run(lease: Any) -> None:
    path, stop, numbers = f"/v1/leases/{lease['token']}", threading.Event(), itertools.count(1)

    def keep_lease() -> None:
        # The server answers this at once when the job is cancelled, or when the lease ends.
        try:
            while not post(f"{path}/renew", wait="20s")["cancelled"]:
                pass
        except LeaseLost:
            pass
        finally:
            stop.set()

    def report(**fields: Any) -> None:
        post(f"{path}/renew", sequence=next(numbers), **fields)

    threading.Thread(target=keep_lease, daemon=True).start()
    try:
        result = count_words(lease["job"]["data"], report, stop)
        # A handler that was stopped has no result. A cancelled job ends as cancelled either way.
        if stop.is_set():
            post(f"{path}/release")
        else:
            post(f"{path}/complete", result=result)
    except LeaseLost:
        raise
    except Exception as error:  # noqa: BLE001
        post(f"{path}/fail", message=repr(error), stack=traceback.format_exc())


def main(queue: str, lock_duration: str = "30s") -> None:
    path = f"/v1/queues/{urllib.parse.quote(queue, safe='')}/leases"
    name = f"{socket.gethostname()}:{os.getpid()}"
    while True:
        for lease in post(path, wait="20s", lockDuration=lock_duration, worker=name)["leases"]:
            try:
                run(lease)
            except LeaseLost:
                print(f"Lost the lease on job {lease['job']['id']}", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
