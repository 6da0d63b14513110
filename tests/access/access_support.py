"""Servers with keys, and callers that hold them."""

import contextlib
import json
import os
import subprocess
from dataclasses import dataclass

from botocore.auth import SigV4Auth, SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness import ACCOUNT, BINARY, REGION
from harness.wait import TIMEOUT_SECONDS

OTHER = "222222222222"


@dataclass
class Key:
    id: str
    account: str = ACCOUNT
    statements: list | None = None
    secret: str = "a/long+secret"
    token: str | None = None

    def table(self):
        settings = {"id": self.id, "secret": self.secret, "account": self.account}
        if self.statements is not None:
            settings["policy"] = json.dumps({"Statement": self.statements})
        return "[[keys]]\n" + "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())

    def client(self, server, service):
        return server.client(service, account=self.id, secret=self.secret)

    def sign(self, request, service, expires=None):
        credentials = Credentials(self.id, self.secret, self.token)
        signer = (
            SigV4QueryAuth(credentials, service, REGION, expires)
            if expires
            else SigV4Auth(credentials, service, REGION)
        )
        signer.add_auth(request)
        return request

    def env(self, server):
        return server.cli_env | {"AWS_ACCESS_KEY_ID": self.id, "AWS_SECRET_ACCESS_KEY": self.secret}

    def cli(self, server, *args):
        return run_cli(self.env(server), *args)


ADMIN = Key("admin", secret="the-administrator's-secret")
ADMIN_ENV = {"QUEUEBRIDGE_ACCESS_KEY_ID": ADMIN.id, "QUEUEBRIDGE_SECRET_ACCESS_KEY": ADMIN.secret}


def run_cli(env, *args):
    return subprocess.run([BINARY, *args], env=env, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)


def tables(*keys):
    return "".join(key.table() for key in keys)


def replace_config(server, text):
    (server.folder / "config.new").write_text(text)
    os.replace(server.folder / "config.new", server.folder / "config.toml")


def allow(action, resource="*", **more):
    return {"Effect": "Allow", "Action": action, "Resource": resource, **more}


def deny(action, resource="*", **more):
    return allow(action, resource, **more) | {"Effect": "Deny"}


def send(server, request):
    """Returns the status, and the error type followed by the body."""
    prepared = request.prepare()
    with contextlib.closing(server.connect()) as connection:
        path = prepared.url.removeprefix(server.url)
        connection.request(prepared.method, path, prepared.body, dict(prepared.headers))
        response = connection.getresponse()
        return response.status, response.getheader("x-amzn-errortype", "") + response.read().decode(errors="replace")


def control(server, key, path, body=None):
    """Calls one of the server's own routes, unsigned if `key` is None."""
    headers = {"Content-Type": "application/json"}
    request = AWSRequest("POST", f"{server.url}/_queuebridge{path}", headers, json.dumps(body or {}))
    return send(server, key.sign(request, "queuebridge") if key else request)
