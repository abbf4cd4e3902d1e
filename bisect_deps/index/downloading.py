"""Downloads a small file that a requirements file includes."""

from __future__ import annotations

import os

import httpx

from bisect_deps.index.logins import find_login
from bisect_deps.index.network import make_client
from bisect_deps.index.settings import Settings
from bisect_deps.model.errors import input_error
from bisect_deps.redaction import without_login


def download(url: str, most_bytes: int) -> bytes:
    """Fetch a file with the proxy, certificates and login that uv would use."""
    name = without_login(url)
    environ = Settings.read(os.environ).environ
    auth = None
    if login := find_login(url, environ):
        auth = httpx.BasicAuth(login.user, login.password)
    content = bytearray()
    try:
        with make_client(url, environ, headers={}) as client, client.stream("GET", name, auth=auth) as response:
            if not response.is_success:
                raise input_error(name, None, f"the server answered {response.status_code} {response.reason_phrase}")
            for block in response.iter_bytes():
                content += block
                if len(content) > most_bytes:
                    raise input_error(name, None, f"is larger than {most_bytes >> 20} MiB")
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        raise input_error(name, None, f"cannot be fetched: {str(error) or type(error).__name__}") from None
    return bytes(content)
