"""A stand-in for the part of Hugging Face that serves datasets."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pages, self.asked = {}, []
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.shutdown()
        self.server_close()

    def publish(self, repository, revision, commit, files):
        """Make a branch or tag stand for a commit, which has these texts by file name."""
        api = f"/api/datasets/{repository}"
        info = {"id": repository, "sha": commit, "siblings": [{"rfilename": f} for f in files]}
        tree = [
            {"type": "file", "path": name, "size": len(text.encode()), "oid": _etag(text)}
            for name, text in files.items()
        ]
        pages = {
            f"{api}/revision/{revision}": json.dumps(info),
            f"{api}/revision/{commit}": json.dumps(info),
            f"{api}/tree/{commit}": json.dumps(tree),
            **{f"/datasets/{repository}/resolve/{commit}/{f}": text for f, text in files.items()},
        }
        self.pages |= {path: (commit, text) for path, text in pages.items()}


def _etag(text):
    return hashlib.sha1(text.encode()).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(path := self.path.partition("?")[0])
        if path not in self.server.pages:
            self.send_error(404)
            return
        commit, text = self.server.pages[path]
        self.send_response(200)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", _etag(text))
        self.send_header("Content-Length", len(text.encode()))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(text.encode())

    do_HEAD = do_GET

    def log_message(self, *_):
        pass
