"""`sslmode` and `sslrootcert`, against a PostgreSQL of this file's own."""

import contextlib
import shutil

import pytest

from harness import create_queue, postgres
from harness.postgres import PASSWORD
from harness.server import refusal

# The database `template1` admits only plain sessions.
ACCESS = "hostssl template1 all all reject\nhost all all all scram-sha-256\n"


@contextlib.contextmanager
def running(identity):
    """Yields the port of a server that offers TLS if it has an identity."""
    files, settings = {"access": ACCESS}, ["hba_file={folder}/access"]
    if identity:
        files |= {"certificate": identity.certificate.read_text(), "key": identity.key.read_text()}
        settings += ["ssl=on", "ssl_cert_file={folder}/certificate", "ssl_key_file={folder}/key"]
    with contextlib.closing(postgres.Instance(*settings, files=files)) as instance:
        yield instance.port


@pytest.fixture(scope="module")
def port(loopback):
    with running(loopback) as port:
        yield port


@pytest.fixture(autouse=True)
def empty_home(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def roots(authority, issue):
    return {"ours": authority.certificate, "other": issue("unknown").certificate}


def url(port, options="", host="127.0.0.1", database="postgres"):
    return f"postgres://postgres:{PASSWORD}@{host}:{port}/{database}?hostaddr=127.0.0.1&{options}".rstrip("&")


def is_encrypted(server, port):
    create_queue(server.sqs, "orders")
    sessions = "FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'queuebridge'"
    return {"t": True, "f": False}[postgres.query(url(port), f"SELECT DISTINCT ssl {sessions}").strip()]


@pytest.mark.parametrize(
    ("options", "host", "expected"),
    [
        ("", "127.0.0.1", True),
        ("sslmode=disable", "127.0.0.1", False),
        ("sslmode=prefer", "elsewhere.test", True),
        ("sslmode=require&channel_binding=require", "elsewhere.test", True),
        ("sslmode=verify-ca&sslrootcert={ours}", "elsewhere.test", True),
        ("sslmode=verify-full&sslrootcert={ours}", "127.0.0.1", True),
    ],
)
def test_each_mode_connects_as_libpq_does(start_server, port, roots, options, host, expected):
    assert is_encrypted(start_server(store=url(port, options.format(**roots), host)), port) == expected


@pytest.mark.parametrize(
    ("options", "host", "cause"),
    [
        ("sslmode=require&sslrootcert={other}", "127.0.0.1", "UnknownIssuer"),
        ("sslmode=verify-ca&sslrootcert={other}", "127.0.0.1", "UnknownIssuer"),
        ("sslmode=verify-full&sslrootcert={ours}", "elsewhere.test", "not valid for name"),
        ("sslrootcert=system", "127.0.0.1", "UnknownIssuer"),
        ("sslmode=verify-full", "127.0.0.1", "needs sslrootcert"),
    ],
)
def test_a_server_that_is_not_verified_is_refused(port, roots, options, host, cause):
    line = refusal(store=url(port, options.format(**roots), host))
    assert cause in line and f"postgres@{host}" in line and PASSWORD not in line


def test_authorities_are_found_in_the_home_folder(start_server, port, authority, tmp_path):
    (tmp_path / ".postgresql").mkdir()
    shutil.copy(authority.certificate, tmp_path / ".postgresql/root.crt")
    assert is_encrypted(start_server(store=url(port, "sslmode=verify-full")), port)


def test_only_prefer_falls_back_when_encrypted_sessions_are_rejected(start_server, port):
    assert "rejects connection" in refusal(store=url(port, "sslmode=require", database="template1"))
    assert not is_encrypted(start_server(store=url(port, database="template1")), port)


def test_only_prefer_accepts_a_server_without_tls(start_server):
    with running(None) as port:
        assert "does not support TLS" in refusal(store=url(port, "sslmode=require"))
        assert not is_encrypted(start_server(store=url(port)), port)
