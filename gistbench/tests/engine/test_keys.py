"""A key goes to its own endpoint, and into no proxy's view, file or message."""

import asyncio
import html
import json
import logging
import pickle
import shutil
import socket
import ssl
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import pytest
from aiohttp import web

from gistbench.client import OpenAIClient
from gistbench.client.keys import hide_secrets, redact, reveal_secrets
from gistbench.errors import InputError
from gistbench.tests.standin import StandIn, error

ONE = ("-m", "strong", "--judge", "judge")
HELLO = [{"role": "user", "content": "Hello"}]


def test_no_key_leaves_its_endpoint(run, server, monkeypatch):
    Path(".env").write_text("OPENAI_API_KEY=SECRET-model\nOPENAI_ORG_ID=SECRET-org\n")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: SECRET-gateway")

    def echo_once(call):
        first = len(server.calls) == 1
        return error(500, f"Sorry, {call.headers['Authorization']}") if first else None

    server.behave = echo_once
    with StandIn() as judge:
        run(*ONE, "--judge-base-url", judge.url, "--results-db", "keyless.db")
        assert "SECRET" not in json.dumps([dict(call.headers) for call in judge.calls])
        assert server.calls[0].headers["Authorization"] == "Bearer SECRET-model"
        assert server.calls[0].headers["X-Gateway"] == "SECRET-gateway"
        assert "X-Stainless-OS" not in server.calls[0].headers
        run(*ONE, "--judge-base-url", judge.url, "--judge-api-key", "SECRET-judge")
        assert judge.calls[-1].headers["Authorization"] == "Bearer SECRET-judge"


def test_no_key_is_stored_or_shown(cli, server, log):
    def echo(call):
        failing = call.model == "weak" and "[chess-0-0]" in call.work
        return (
            error(500, f"Sorry, {call.headers['Authorization']} at {call.path}")
            if failing
            else None
        )

    server.behave = echo
    judge_url = server.url.replace("//", "//me:SECRET-password@") + "?key=SECRET-query"
    result = cli(
        *("-v", "run", "-d", log, "-m", "strong", "-m", "middling", "-m", "weak", "--retries", 1),
        *("--base-url", server.url, "--api-key", "SECRET-key", "--judge-base-url", judge_url),
        *("--judge", "judge", "--results-db", "r.db", "--report", "report.md", "-o", "out.json"),
        exit_code=3,
    )
    assert "Sorry, Bearer [key]" in result.stderr
    assert "SECRET" not in result.output
    files = [path for path in Path().iterdir() if path.is_file()]
    assert {"r.db", "r.db.cache", "report.md"} <= {path.name for path in files}
    assert not [path for path in files if b"SECRET" in path.read_bytes()]


def files_with(secret):
    return [path.name for path in Path().iterdir() if secret.encode() in path.read_bytes()]


def test_a_key_in_an_extra_body_is_sent_and_never_stored(run, server):
    def echo(call):
        return error(500, f"No {call.body['api_key']}") if "[chess-0-0]" in call.work else None

    server.behave = echo
    body = '{"api_key": "SECRET-1", "top_k": 1}'
    judges = '{"headers": {"X-Auth": "Bearer SECRET-2"}}'
    options = ("--extra-body", body, "--judge-extra-body", judges, "--retries", 0)
    result = run(*ONE, *options, "--report", "report.md", exit_code=3)
    assert "No [key]" in result.stderr
    assert server.stages("relevance")[0].body["headers"] == {"X-Auth": "Bearer SECRET-2"}
    assert not files_with("SECRET")
    server.behave = lambda call: None
    run(*ONE, "--extra-body", body.replace("-1", "-new"), "--judge-extra-body", judges)
    assert [call.body["api_key"] for call in server.stages("extract")][4:] == ["SECRET-new"]


def test_only_keys_are_hidden_and_a_stored_body_is_not_sent_without_its_key():
    plain = {"prompt_cache_key": "a", "eos_token": "</s>", "max_tokens": 5, "stop": ["key"]}
    hidden = hide_secrets({**plain, "aws_secret_access_key": "SECRET"})
    assert json.loads(json.dumps(hidden)) == {**plain, "aws_secret_access_key": "[key]"}
    assert b"SECRET" not in pickle.dumps(hidden)
    with pytest.raises(InputError, match="again"):
        reveal_secrets(json.loads(json.dumps(hidden)))


@pytest.mark.parametrize(
    "escape",
    [
        str,
        lambda key: quote(key, safe=""),
        lambda key: quote(quote(key, safe=""), safe="").lower(),
        lambda key: key.replace("/", "\\/"),
        html.escape,
    ],
)
def test_an_escaped_key_is_blanked(escape):
    key = "SECRET+a/b&c=="
    assert redact(f"at ?key={escape(key)}.", [key]) == "at ?key=[key]."


def test_a_query_key_echoed_by_a_gateway_is_in_no_file_or_log(run, server, caplog):
    def bad_gateway(call):
        echo = web.Response(status=502, text=f"No upstream for {call.request.raw_path}")
        return echo if "[chess-0-0]" in call.work else None

    server.behave = bad_gateway
    caplog.set_level(logging.INFO, "httpx2")
    url = f"{server.url}?code=SECRET%2Ba%2Fb%3D%3D"
    result = run(*ONE, "--base-url", url, "--retries", 0, "--report", "report.md", exit_code=3)
    assert "?code=[key]" in result.stderr
    assert server.calls[0].request.query["code"] == "SECRET+a/b=="
    assert not files_with("SECRET")
    assert "HTTP Request" in caplog.text
    assert "SECRET" not in result.output + caplog.text


def test_a_token_is_fetched_again_when_it_expires(run, server):
    Path("token.py").write_text(
        "log = open('issued', 'a'); print(f'eyJ-token-{log.tell()}'); log.write('.')"
    )

    def expire(call):
        expired = len(server.calls) > 10 and call.headers["Authorization"] == "Bearer eyJ-token-0"
        return error(401, "The token has expired") if expired else None

    server.behave = expire
    command = f'command:"{sys.executable}" -I token.py'
    run(*ONE, "--base-url", f"{server.root}?api-version=v", "--api-key", command)
    assert Path("issued").read_text() == ".."
    assert "gave no key" in run(*ONE, "--fresh", "--api-key", "command:exit 1", exit_code=2).stderr


def test_a_python_client_takes_a_token_provider(server):
    tokens = iter(["old", "new"])
    server.behave = lambda call: "Hi" if "new" in call.headers["Authorization"] else error(401, "")
    assert OpenAIClient("m", lambda: next(tokens), server.url).chat(HELLO) == "Hi"


class BehindAProxy(StandIn):
    """The stand-in over TLS, with a tunnelling proxy that leads there and records what it sees."""

    def __init__(self, certificate):
        super().__init__()
        self.seen = b""
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(certificate, certificate.with_suffix(".key"))

    async def _start(self):
        await super()._start()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._tls).start()
        self.port = self._runner.addresses[1][1]
        self._proxy = await asyncio.start_server(self._tunnel, "127.0.0.1", 0)
        self.proxy = f"127.0.0.1:{self._proxy.sockets[0].getsockname()[1]}"
        self.url = f"https://127.0.0.1:{self.port}/v1"

    async def _tunnel(self, reader, writer):
        self.seen += await reader.readuntil(b"\r\n\r\n")
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))

    async def _copy(self, reader, writer):
        while data := await reader.read(65536):
            self.seen += data
            writer.write(data)
        writer.close()


@pytest.fixture
def no_proxies(monkeypatch):
    for scheme in ("http", "https", "all", "no"):
        monkeypatch.delenv(f"{scheme}_proxy", raising=False)
        monkeypatch.delenv(f"{scheme.upper()}_PROXY", raising=False)


@pytest.fixture
def secure(tmp_path, monkeypatch, no_proxies):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl to make a certificate")
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout tls.key -out tls.pem "
        "-addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(command.split(), check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "tls.pem"))
    with BehindAProxy(tmp_path / "tls.pem") as standin:
        yield standin


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_a_proxy_never_sees_the_key(run, secure, monkeypatch, scheme):
    monkeypatch.setenv("HTTPS_PROXY", scheme + secure.proxy)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: SECRET-gateway")
    run(*ONE, "-n", 1, "--base-url", secure.url, "--api-key", "SECRET-key")
    assert secure.calls[0].headers["Authorization"] == "Bearer SECRET-key"
    assert secure.seen.startswith(b"CONNECT 127.0.0.1")
    assert b"SECRET" not in secure.seen


def test_no_proxy_may_name_a_port(run, secure, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", secure.proxy)
    monkeypatch.setenv("NO_PROXY", f"127.0.0.1:{secure.port}")
    run(*ONE, "-n", 1, "--base-url", secure.url)
    assert not secure.seen


def test_a_dead_proxy_is_reported_without_its_password(run, server, monkeypatch, no_proxies):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTP_PROXY", f"http://me:SECRET@127.0.0.1:{unused.getsockname()[1]}")
        printed = run(*ONE, exit_code=1).stderr
    assert "any proxy" in printed
    assert "SECRET" not in printed
    assert redact("url='http://me:SEC@RET@proxy:3128/a@b'", []) == "url='http://proxy:3128/a@b'"
