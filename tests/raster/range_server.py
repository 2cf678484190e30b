"""Serves a folder by byte ranges, under /public or to requests signed like a URL or like S3."""

import re
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

CUT = set()


def log(line):
    with Path(sys.argv[1], "requests.log").open("a") as file:
        print(line, file=file)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        file = Path(sys.argv[1], Path(path).name)
        signed = "sig=hunter2" in query or "DUMMYKEY" in self.headers.get("Authorization", "")
        if path.startswith("/public/"):
            file, signed = Path(sys.argv[1], path.removeprefix("/public/")), True
        if not signed or not file.is_file():
            log(f"{self.command} {404 if signed else 403} 0")
            return self.send_error(404 if signed else 403)
        body = file.read_bytes()
        wanted = re.match(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        of_blocks = bool(wanted) and int(wanted[1]) > 0 and int(wanted[2]) - int(wanted[1]) > 1e5
        if query == "stall_all" or (query == "stall_blocks" and of_blocks):
            log("stalled")
            time.sleep(600)
        if query == "deny" and of_blocks:
            return self.send_error(403)
        cut = of_blocks and query.startswith("cut") and (query == "cut" or file not in CUT)
        CUT.update([file] * cut)
        self.send_response(206 if wanted else 200)
        if wanted:
            first, last = int(wanted[1]), min(int(wanted[2]), len(body) - 1)
            self.send_header("Content-Range", f"bytes {first}-{last}/{len(body)}")
            body = body[first : last + 1]
        if "etag" in query:
            self.send_header("ETag", f'"{file.stat().st_mtime_ns}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            log(f"GET {206 if wanted else 200} {len(body)}")
            self.wfile.write(body[: len(body) // 2] if cut else body)

    do_HEAD = do_GET

    def log_message(self, *args):
        pass


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
