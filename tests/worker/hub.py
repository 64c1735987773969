"""A stand-in for the Hugging Face hub's HTTP side, for the real `huggingface_hub` client."""

import hashlib
import json
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

from huggingface_hub import constants

from tests.inference.loopback import mock_server

COMMIT = "c0ffee" + "0" * 34


@contextmanager
def mock_hub(folder, cache, monkeypatch):
    """Serves `folder` under every id. Set `refusal` to a status, or add to `sizes` to lie."""
    hub = SimpleNamespace(fetched=set(), refusal=None, sizes={}, commit=COMMIT)

    def etag(name):
        return hashlib.sha1(name.encode()).hexdigest()

    def respond(request, _):
        path = unquote(urlsplit(request.path).path)
        if hub.refusal:
            return hub.refusal, {}, b"{}"
        if "/resolve/" in path:
            name = path.partition(f"/{hub.commit}/")[2]
            data = (folder / name).read_bytes()
            hub.fetched.add(name)
            return 200, {"ETag": etag(name), "X-Repo-Commit": hub.commit}, data
        if "/tree/" in path:
            files = (file for file in folder.rglob("*") if file.is_file())
            sizes = {file.relative_to(folder).as_posix(): file.stat().st_size for file in files}
            entries = [
                {"type": "file", "path": name, "size": size, "oid": etag(name)}
                for name, size in (sizes | hub.sizes).items()
            ]
            return 200, {}, json.dumps(entries).encode()
        return 200, {}, json.dumps({"id": "any/model", "sha": hub.commit}).encode()

    with mock_server(respond) as url:
        use_hub(url, cache, monkeypatch)
        yield hub


def use_hub(url, cache, monkeypatch):
    template = url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
