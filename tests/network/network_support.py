"""Certificates made on the spot, and HTTP written by hand."""

import http.client
import select
import socket
import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import Server
from harness.wait import TIMEOUT_SECONDS

# For a client that trickles: well within the shortest time limit that can be set, which is a second.
TRICKLE_SECONDS = 0.1
HEALTH = b"GET /health HTTP/1.1\r\nHost: here\r\n\r\n"


@dataclass(frozen=True)
class Identity:
    certificate: Path
    key: Path

    @property
    def table(self) -> str:
        return f'[tls]\ncertificate = "{self.certificate}"\nkey = "{self.key}"\n'

    @property
    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, self.key)
        return context


def certify(folder: Path, name: str, issuer: Identity | None = None, host: str | None = None) -> Identity:
    """A server's certificate for `host` (such as `IP:127.0.0.1`), or else an authority's."""
    made = Identity(folder / f"{name}.pem", folder / f"{name}.key")
    (folder / "empty.cnf").write_text("[req]\ndistinguished_name = name\n[name]\n")
    command: list[str | Path] = ["openssl", "req", "-x509", "-config", folder / "empty.cnf", "-subj", f"/CN={name}"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"]
    command += ["-out", made.certificate, "-keyout", made.key]
    if issuer:
        command += ["-CA", issuer.certificate, "-CAkey", issuer.key]
    authority = ["basicConstraints=critical,CA:TRUE", "keyUsage=keyCertSign"]
    for extension in [f"subjectAltName={host}"] if host else authority:
        command += ["-addext", extension]
    subprocess.run(command, check=True, capture_output=True)
    return made


def limits(**values: int) -> str:
    return "[limits]\n" + "".join(f"{name} = {value}\n" for name, value in values.items())


def dial(server: Server, sent: bytes = b"") -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", server.port), TIMEOUT_SECONDS)
    connection.sendall(sent)
    return connection


def head(length: int, operation: str = "ListQueues", more: str = "") -> bytes:
    return f"POST / HTTP/1.1\r\nX-Amz-Target: AmazonSQS.{operation}\r\nContent-Length: {length}\r\n{more}\r\n".encode()


def answer(connection: socket.socket) -> tuple[int, str]:
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return response.status, response.read().decode()


def exchange(server: Server, sent: bytes) -> tuple[int, str]:
    with dial(server, sent) as connection:
        return answer(connection)


def trickle(connection: socket.socket, piece: bytes, count: int = int(TIMEOUT_SECONDS / TRICKLE_SECONDS)) -> int:
    """Sends `piece` slowly, until there is an answer. Returns how many were left unsent."""
    while count and not select.select([connection], [], [], TRICKLE_SECONDS)[0]:
        connection.sendall(piece)
        count -= 1
    return count
