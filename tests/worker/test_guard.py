"""Who may use the worker."""

import pytest
from starlette.testclient import TestClient

from harmony import InputError
from harmony.worker.api.app import Worker
from harmony.worker.api.guard import Access
from harmony.worker.api.routes import ROUTES
from tests.worker.script import GREETING, SCENES
from tests.worker.serving import harmony_command, worker

PAGE = "http://localhost:5173"


def status(access, **headers):
    app = Worker(access=access, playground=False).app()
    client = TestClient(app, base_url="http://127.0.0.1:8000")
    return client.get("/v1/models", headers=headers).status_code


@pytest.mark.parametrize("host", ["127.0.0.1:8000", "localhost", "LOCALHOST:1", "[::1]:8000"])
def test_loopback_names_are_answered(host):
    assert status(Access(), host=host) == 200


@pytest.mark.parametrize(
    "host", ["site.test", "localhost.site.test", "127.0.0.1.site.test", "a@localhost", "[", ""]
)
def test_other_names_are_not_unless_allowed(host):
    assert status(Access(), host=host) == 403
    proxied = Access(api_key="secret", hosts=["proxy.test"])
    assert status(proxied, host=host, authorization="Bearer secret") == 403
    assert status(proxied, host="proxy.test:443", authorization="Bearer secret") == 200


@pytest.mark.parametrize(
    "origin", ["http://site.test", "null", "http://127.0.0.1:8001", PAGE + "0"]
)
def test_only_its_own_pages_and_allowed_ones_may_call(origin):
    access = Access(origins=[f"{PAGE.upper()}/index.html", "https://app.test:443"])
    assert status(access, origin=origin) == 403
    for allowed in ("http://127.0.0.1:8000", PAGE, "https://app.test"):
        assert status(access, origin=allowed) == 200


def test_something_that_is_no_origin_is_refused_at_the_start():
    with pytest.raises(InputError, match="not an origin"):
        Access(origins=["localhost:5173"])


@pytest.mark.parametrize("key", [None, " "])
@pytest.mark.parametrize(
    "setting", [{"host": "0.0.0.0"}, {"hosts": ["proxy.test"]}, {"origins": [PAGE, "*"]}]
)
def test_whatever_lets_strangers_in_needs_a_key(setting, key):
    with pytest.raises(InputError, match="needs a key"):
        Access(api_key=key, **setting)


def test_every_route_but_three_needs_the_key():
    app = Worker(access=Access(api_key="secret"), playground=False).app()
    client = TestClient(app, base_url="http://127.0.0.1:8000")
    open_paths = [
        route.path
        for route in ROUTES
        if client.request(route.method, route.path).status_code != 401
    ]
    assert open_paths == ["/health", "/metrics", "/openapi.json"]


def test_with_a_key_another_address_answers_to_any_name():
    access = Access("0.0.0.0", "secret")
    assert status(access, host="worker.test", authorization="bearer secret") == 200
    assert status(access, host="worker.test") == 401


def test_the_command_refuses_an_open_address_without_a_key():
    result = harmony_command(
        "serve", "--host", "0.0.0.0", "--model", "absent", env={"HARMONY_API_KEY": ""}
    )
    assert result.returncode == 2
    assert "HARMONY_API_KEY" in result.stderr


def test_a_worker_with_a_key_and_an_origin_serves_that_page_and_the_playground(llama, tmp_path):
    site = tmp_path / "site"
    site.mkdir()
    (site / "index.html").write_text("<title>playground</title>")
    (site / "python.mjs").write_text("export {};")
    (tmp_path / "private.txt").write_text("private")
    env = {"HARMONY_API_KEY": "secret", "HARMONY_SITE": str(site)}
    with worker("--model", llama.url, "--allow-origin", PAGE, env=env) as served:
        http = served.http
        asking = {"Origin": PAGE, "Access-Control-Request-Method": "POST"}
        asking["Access-Control-Request-Headers"] = "authorization"
        preflight = http.options("/v1/chat/completions", headers=asking).headers
        assert preflight["access-control-allow-origin"] == PAGE
        assert preflight["access-control-allow-headers"] == "authorization"

        wrong = http.get("/v1/models", headers={"Origin": PAGE, "Authorization": "Bearer other"})
        assert (wrong.status_code, wrong.headers["access-control-allow-origin"]) == (401, PAGE)
        foreign = http.get("/health", headers={"Origin": "http://site.test"})
        assert foreign.status_code == 403
        assert "access-control-allow-origin" not in foreign.headers

        served.client.api_key = "secret"
        assert served.chat(SCENES["greeting"].request).choices[0].message.content == GREETING
        assert http.get("/health").json()["api_key_required"]

        page = http.get("/")
        assert (page.text, page.headers["server-timing"]) == (
            "<title>playground</title>",
            "harmony-worker",
        )
        assert http.get("/python.mjs").headers["content-type"] == "text/javascript"
        for path in ("/absent.js", "/%2e%2e/private.txt", "/%00"):
            assert http.get(path).status_code == 404


def test_the_api_works_when_the_playground_cannot_be_had(llama, tmp_path):
    with worker("--model", llama.url, env={"HARMONY_SITE": str(tmp_path / "absent")}) as served:
        page = served.http.get("/")
        assert page.status_code == 503
        assert "absent" in page.text
        assert served.chat(SCENES["greeting"].request).choices[0].message.content == GREETING


def test_a_worker_never_builds_its_page_and_names_the_command_that_does(llama, tmp_path):
    env = {"HARMONY_SITE": "", "HARMONY_CACHE": str(tmp_path)}
    with worker("--model", llama.url, env=env) as served:
        page = served.http.get("/")
    assert page.status_code == 503
    assert "<code>harmony playground</code>" in page.text
    assert not list(tmp_path.glob("site*"))
