"""Databases on the throw-away PostgreSQL server, which vanish with it."""

import subprocess
import uuid
from urllib.parse import urlsplit


def query(url: str, statement: str) -> str:
    command = ["psql", "--no-psqlrc", "--quiet", "--tuples-only", "--command", statement, url]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def new_database(server_url: str) -> str:
    name = f"sdk_{uuid.uuid4().hex}"
    query(server_url, f"CREATE DATABASE {name}")
    return urlsplit(server_url)._replace(path=f"/{name}").geturl()
