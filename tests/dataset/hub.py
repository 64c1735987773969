"""As much of the Hugging Face Hub as `datasets` needs to stream one dataset, on loopback."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "a" * 40


@contextmanager
def dataset_hub(name, files):
    entries = [
        {"type": "file", "path": path, "size": len(text.encode()), "oid": COMMIT}
        for path, text in files.items()
    ]
    info = {"id": name, "sha": COMMIT, "siblings": [{"rfilename": path} for path in files]}

    def body_for(path):
        if found := re.fullmatch(rf"/datasets/{name}/resolve/\w+/(.+)", path):
            return files.get(found[1])
        if re.fullmatch(rf"/api/datasets/{name}/tree/\w+", path):
            return json.dumps(entries)
        return (
            json.dumps(info)
            if re.fullmatch(rf"/api/datasets/{name}(/revision/\w+)?", path)
            else None
        )

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            text = body_for(self.path.partition("?")[0])
            body = (text or "").encode()
            if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or ""):
                body = body[int(wanted[1]) : int(wanted[2]) + 1]
            self.send_response(404 if text is None else 200)
            self.send_header("Content-Length", len(body))
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header(
                *(("X-Error-Code", "EntryNotFound") if text is None else ("ETag", COMMIT))
            )
            self.end_headers()
            self.wfile.write(body * (self.command != "HEAD"))

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
