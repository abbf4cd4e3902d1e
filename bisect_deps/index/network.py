"""Sets httpx up to reach an index as uv does: with the same proxy, certificates and timeout.

httpx would read these from `os.environ`, which lacks what the user wrote in uv.toml or pip.conf. So every function here
takes `Access.environ`, which has both.
"""

from __future__ import annotations

import ssl
from collections.abc import Mapping
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import httpx

DEFAULT_TIMEOUT = 30  # seconds, as in uv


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
    return proxy


def _proxy_variable(name: str, environ: Mapping[str, str]) -> str:
    """Read a variable in either case. uv prefers upper case, where Python prefers lower."""
    return environ.get(name.upper()) or environ.get(name.lower(), "")


def _is_exempt(url: str, no_proxy: str) -> bool:
    """Tell whether NO_PROXY covers the URL's host."""
    parts = urlsplit(url)
    for entry in no_proxy.replace(" ", "").split(","):
        # urllib is given one entry at a time, since it knows `*` only on its own, and uv also within a list.
        if proxy_bypass_environment(parts.netloc, {"no": entry}):
            return True
        # uv also takes networks such as 10.0.0.0/8, which neither urllib nor httpx does.
        if _is_in_network(parts.hostname or "", entry):
            return True
    return False


def _is_in_network(host: str, network: str) -> bool:
    try:
        return ip_address(host) in ip_network(network, strict=False)
    except ValueError:  # one of them is a name
        return False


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
    if bundle := environ.get("SSL_CERT_FILE"):
        context = ssl.create_default_context(cafile=bundle)  # as httpx would, had it been in os.environ
    else:
        context = httpx.create_ssl_context()
    # uv can be set to trust the system's store, which httpx never does. Adding it always covers both settings.
    context.load_default_certs()
    # httpx has no variable for a client certificate.
    if certificate := environ.get("SSL_CLIENT_CERT"):
        context.load_cert_chain(certificate)
    return context
