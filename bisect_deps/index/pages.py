"""Fetches and parses one project's page of an index (PEP 691 JSON or PEP 503 HTML), or a folder of files."""

from __future__ import annotations

import json
import netrc
import os
import re
import shutil
import ssl
import subprocess
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from html.parser import HTMLParser
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import httpx

from bisect_deps.model.errors import BisectError
from bisect_deps.redaction import without_login

ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"
PAUSES = (0.5, 1.0, 2.0)  # between attempts


@dataclass(frozen=True)
class File:
    name: str
    url: str
    uploaded: datetime | None = None
    yanked: bool = False
    requires_python: str | None = None
    sha256: str | None = None


class Pages:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self.environ = environ
        self._clients: dict[tuple[str, str], httpx.Client] = {}
        self._lock = threading.Lock()

    def files(self, place: str) -> list[File]:
        """Empty if the index does not have the page."""
        if not place.startswith(("http:", "https:")):
            return _local_files(Path(unquote(urlsplit(place).path) if place.startswith("file:") else place))
        response = self._get(place)
        if response is None:
            return []
        base = without_login(str(response.url))
        try:
            if "json" in response.headers.get("content-type", ""):
                return [_from_json(entry, base) for entry in json.loads(response.content)["files"]]
            return _Links(base).parse(response.text)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise BisectError(f"the index's answer at {base} cannot be read: {error!r}") from None

    def _get(self, url: str) -> httpx.Response | None:
        parts, bare = urlsplit(url), without_login(url)
        login = (unquote(parts.username or ""), unquote(parts.password)) if parts.password else self._login(url)
        for pause in (*PAUSES, None):
            try:
                response = self._client(bare).get(bare, auth=login or httpx.USE_CLIENT_DEFAULT)
            except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
                cause = str(error) or type(error).__name__
            else:
                cause = f"{response.status_code} {response.reason_phrase}"
                if response.is_success:
                    return response
                # Indexes on object storage answer 403 for a project that they do not have.
                if response.status_code in (404, 410) or (response.status_code == 403 and not login):
                    return None
                if response.status_code in (401, 403):
                    raise BisectError(f"the index refused the login: {bare}: {cause}")
            time.sleep(pause or 0)
        raise BisectError(f"the index cannot be reached: {bare}: {cause}")

    def _login(self, url: str) -> tuple[str, str] | None:
        parts = urlsplit(url)
        host, user = parts.hostname or "", unquote(parts.username or "")
        with suppress(OSError, netrc.NetrcParseError):
            if entry := netrc.netrc(self.environ.get("NETRC")).authenticators(host):
                return entry[0], entry[2] or ""
        keyring = self.environ.get("UV_KEYRING_PROVIDER") == "subprocess" and shutil.which("keyring")
        for service in (without_login(url), parts.netloc.rpartition("@")[2]) if keyring and user else ():
            command = [str(keyring), "get", service, user]
            answer = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False)
            if answer.returncode == 0 and answer.stdout.strip():
                return user, answer.stdout.strip()
        return (user, "") if user else None

    def _client(self, url: str) -> httpx.Client:
        parts = urlsplit(url)
        with self._lock:
            if parts[:2] not in self._clients:
                self._clients[parts.scheme, parts.netloc] = httpx.Client(
                    headers={"Accept": ACCEPT},
                    follow_redirects=True,
                    timeout=float(self.environ.get("UV_HTTP_TIMEOUT") or 30),
                    verify=self._trust(url),
                    proxy=self._proxy(url),
                    trust_env=False,
                )
            return self._clients[parts.scheme, parts.netloc]

    def _trust(self, url: str) -> ssl.SSLContext | bool:
        parts = urlsplit(url)
        insecure = [host.split("://")[-1] for host in self.environ.get("UV_INSECURE_HOST", "").split()]
        if parts.netloc in insecure or parts.hostname in insecure:
            return False
        if parts.scheme == "http":
            # Loading the trust store is slow, and an index that redirects to HTTPS is rare.
            return _LazyTrust(ssl.PROTOCOL_TLS_CLIENT)
        bundle = self.environ.get("SSL_CERT_FILE")
        context = ssl.create_default_context(cafile=bundle) if bundle else httpx.create_ssl_context()
        context.load_default_certs()
        if certificate := self.environ.get("SSL_CLIENT_CERT"):
            context.load_cert_chain(certificate)
        return context

    def _proxy(self, url: str) -> str | None:
        parts = urlsplit(url)
        settings = {name.lower(): value for name, value in self.environ.items() if name.lower().endswith("_proxy")}
        for exempt in settings.get("no_proxy", "").replace(" ", "").split(","):
            if (
                exempt == "*"
                or exempt == parts.netloc
                or (exempt and f".{parts.hostname}".endswith("." + exempt.lstrip("*.")))
            ):
                return None
        proxy = settings.get(f"{parts.scheme}_proxy") or settings.get("all_proxy")
        return (proxy if "://" in proxy else f"http://{proxy}") if proxy else None

    def close(self) -> None:
        for client in list(self._clients.values()):
            client.close()


class _LazyTrust(ssl.SSLContext):
    def wrap_socket(self, *arguments: Any, **options: Any) -> ssl.SSLSocket:
        self.load_default_certs()
        return super().wrap_socket(*arguments, **options)


def _instant(text: str | None) -> datetime | None:
    match = re.match(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d+))?([+-]\d\d:\d\d)?", text or "")
    if not match:
        return None
    return datetime.fromisoformat(f"{match[1]}.{(match[2] or '').ljust(6, '0')[:6]}{match[3] or '+00:00'}")


def _from_json(entry: Mapping[str, Any], base: str) -> File:
    return File(
        entry["filename"],
        entry["url"] if "://" in entry["url"] else urljoin(base, entry["url"]),
        _instant(entry.get("upload-time")),
        bool(entry.get("yanked")) or entry.get("yanked") == "",
        entry.get("requires-python"),
        (entry.get("hashes") or {}).get("sha256"),
    )


class _Links(HTMLParser):
    def __init__(self, base: str) -> None:
        super().__init__()
        self.base = base
        self.found: list[File] = []

    def parse(self, html: str) -> list[File]:
        self.feed(html)
        return self.found

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        if tag == "base":
            self.base = urljoin(self.base, values.get("href"))
        elif tag == "a" and values.get("href"):
            url, _, fragment = urljoin(self.base, values["href"]).partition("#")
            name = unquote(urlsplit(url).path.rpartition("/")[2])
            digest = fragment.removeprefix("sha256=") if fragment.startswith("sha256=") else None
            uploaded = _instant(values.get("data-upload-time"))
            self.found.append(
                File(name, url, uploaded, "data-yanked" in values, values.get("data-requires-python"), digest)
            )


def _local_files(place: Path) -> list[File]:
    page = place / "index.html" if place.is_dir() else place
    listed = _Links(page.absolute().as_uri()).parse(page.read_text(errors="replace")) if page.is_file() else []
    loose = [File(name, (place / name).absolute().as_uri()) for name in os.listdir(place)] if place.is_dir() else []
    return listed or loose
