"""Sets httpx up to reach an index as uv does: with the same proxy, certificates and timeout.

httpx would read these from `os.environ`, which lacks what the user wrote in uv.toml or pip.conf. So every function here
takes `Access.environ`, which has both.
"""

from __future__ import annotations

import os
import ssl
from collections.abc import Mapping
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

import httpx

from bisect_deps.index.once import Once
from bisect_deps.model.errors import BisectError

DEFAULT_TIMEOUT = 30  # seconds, as in uv
_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")


def make_client(url: str, environ: Mapping[str, str], *, headers: Mapping[str, str]) -> httpx.Client:
    """Make a client for this URL's host."""
    return httpx.Client(
        headers=headers,
        follow_redirects=True,
        timeout=float(environ.get("UV_HTTP_TIMEOUT") or DEFAULT_TIMEOUT),
        verify=_verification_for(url, environ),
        proxy=proxy_for(url, environ),
        trust_env=False,
    )


def proxy_for(url: str, environ: Mapping[str, str]) -> str | None:
    """Return the URL of the proxy to use, or None to connect directly."""
    scheme = urlsplit(url).scheme
    proxy = _proxy_variable(f"{scheme}_proxy", environ) or _proxy_variable("all_proxy", environ)
    if not proxy or _is_exempt(url, _proxy_variable("no_proxy", environ)):
        return None
    if "://" not in proxy:
        return f"http://{proxy}"
    kind = proxy.partition("://")[0].lower()
    if kind not in _PROXY_SCHEMES:
        raise BisectError(f"releases cannot be listed through a {kind} proxy; use one of {', '.join(_PROXY_SCHEMES)}")
    return proxy


def _proxy_variable(name: str, environ: Mapping[str, str]) -> str:
    """Read a variable in either case. uv prefers upper case, where Python prefers lower."""
    return environ.get(name.upper()) or environ.get(name.lower(), "")


def _is_exempt(url: str, no_proxy: str) -> bool:
    """Tell whether NO_PROXY covers the URL's host, by uv's rules. Those of urllib and httpx differ.

    An address is covered only by an address or a network, and not even by `*`. An entry with a port covers nothing.
    """
    host = urlsplit(url).hostname or ""
    entries = [entry.strip().lower() for entry in no_proxy.split(",") if entry.strip()]
    if _is_address(host):
        return any(_is_in_network(host, entry) for entry in entries)
    return any(_is_in_domain(host, entry) for entry in entries)


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def _is_in_network(address: str, entry: str) -> bool:
    try:
        return ip_address(address) in ip_network(entry, strict=False)
    except ValueError:  # the entry is a name
        return False


def _is_in_domain(name: str, entry: str) -> bool:
    domain = entry.removeprefix(".")
    return entry == "*" or name == domain or name.endswith(f".{domain}")


def _verification_for(url: str, environ: Mapping[str, str]) -> ssl.SSLContext | bool:
    """Return httpx's `verify` argument for this URL's host."""
    if _is_allowed_insecure(url, environ):
        return False
    try:
        return _tls_context(environ)
    except OSError:
        if urlsplit(url).scheme == "https":
            raise
        return True  # an unreadable certificate does not keep uv from a plain HTTP index either


def _is_allowed_insecure(url: str, environ: Mapping[str, str]) -> bool:
    """Tell whether the user has turned verification off for this host. An entry is `[scheme://]host[:port]`."""
    parts = urlsplit(url)
    hosts = [entry.split("://")[-1] for entry in environ.get("UV_INSECURE_HOST", "").split()]
    return parts.netloc in hosts or parts.hostname in hosts


def _tls_context(environ: Mapping[str, str]) -> ssl.SSLContext:
    """Return a shared context, since loading the certificates takes longer than most requests."""
    bundle = environ.get("SSL_CERT_FILE")
    certificate = environ.get("SSL_CLIENT_CERT")
    read_by_openssl = [os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")]
    sources = [path for path in (bundle, certificate, *read_by_openssl) if path and os.path.exists(path)]
    modified = tuple((path, os.stat(path).st_mtime_ns) for path in sources)
    return _load_certificates(bundle, certificate, modified)


@Once
def _load_certificates(bundle: str | None, certificate: str | None, _modified: object) -> ssl.SSLContext:
    """`_modified` is only a key, by which a certificate that was renewed is loaded again."""
    if bundle:
        context = ssl.create_default_context(cafile=bundle)  # as httpx would, had it been in os.environ
    else:
        context = httpx.create_ssl_context()
    # uv can be set to trust the system's store, which httpx never does. Adding it always covers both settings.
    context.load_default_certs()
    # httpx has no variable for a client certificate.
    if certificate:
        context.load_cert_chain(certificate)
    return context
