"""Time a pair behind a slow loopback server beside the same job on disk (POSIX only).

python benchmarks/remote.py PAIR_FOLDER [--delay 0.08]
"""

import argparse
import re
import shlex
import tempfile
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from sys import executable

from jobs import measure

SENT: list[int] = []


class Ranges(SimpleHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, delay = "HTTP/1.1", True, 0.0

    def do_GET(self) -> None:
        time.sleep(self.delay)
        if not (path := Path(self.translate_path(self.path))).is_file():
            SENT.append(0)
            return self.send_error(404)
        size, wanted = path.stat().st_size, re.findall(r"\d+", self.headers.get("Range", ""))
        first, last = (int(wanted[0]), min(int(wanted[1]), size - 1)) if wanted else (0, size - 1)
        self.send_response(206 if wanted else 200)
        self.send_header("Content-Length", str(last - first + 1))
        self.send_header("Content-Range", f"bytes {first}-{last}/{size}")
        self.end_headers()
        with path.open("rb") as file:
            sending = self.command == "GET"
            SENT.append(sending and self.connection.sendfile(file, first, last - first + 1))

    do_HEAD = do_GET

    def log_message(self, *_: object) -> None:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pair", type=Path)
    parser.add_argument("--delay", type=float, default=0.08)
    given = parser.parse_args()
    Ranges.delay, ThreadingHTTPServer.request_queue_size = given.delay, 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Ranges, directory=str(given.pair)))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    names = "before.tif", "after.tif"
    job = [executable, *shlex.split("-m adraster change -o out.tif --overwrite")]
    with tempfile.TemporaryDirectory() as folder:
        local, _ = measure([*job, *(str(given.pair.absolute() / n) for n in names)], folder, 2)
        urls = [f"http://127.0.0.1:{server.server_port}/{name}" for name in names]
        remote, memory = measure([*job, *urls], folder, 2)
    size = sum((given.pair / name).stat().st_size for name in names)
    print(f"{remote:.1f} s, {remote / local:.2f} times the local job, {memory:.2f} GB")
    print(f"{len(SENT) // 2} requests for {sum(SENT) / 2 / size:.2f} times the files' bytes")


if __name__ == "__main__":
    main()
