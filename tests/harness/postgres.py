"""Databases on the throw-away PostgreSQL server, which vanish with it."""

import subprocess
import uuid
from urllib.parse import urlsplit


def new_database(server_url: str) -> str:
    name = f"sdk_{uuid.uuid4().hex}"
    subprocess.run(["psql", "--no-psqlrc", "--quiet", "--command", f"CREATE DATABASE {name}", server_url], check=True)
    return urlsplit(server_url)._replace(path=f"/{name}").geturl()
