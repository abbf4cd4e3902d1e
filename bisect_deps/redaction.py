"""Keeps credentials out of everything that we print or store."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from typing import Any, TypeVar, cast
from urllib.parse import quote, unquote

MASK = "****"
SHORTEST_SECRET = 4  # masking "1" or "on" would garble every version number

_SECRET_NAME = re.compile(r"(^|_)(TOKEN|KEY|SECRET|PASSWORD)$", re.IGNORECASE)
_SWITCH_VALUES = ("true", "false", "none")  # USE_TOKEN=true holds no secret
# HF_TOKEN=abc or API_KEY="abc", and not API_KEY=$OTHER
_SECRET_ASSIGNMENT = re.compile(r"\b[A-Z0-9_]+_(?:TOKEN|KEY|SECRET|PASSWORD)=['\"]?(?P<value>[^\s'\"$;]+)")
_LOGIN_IN_URL = re.compile(
    r"""
    (?<=://) (?P<user_and_password> [^/\s:@]* : [^/\s]+ ) @
    |
    # Without a password, only a web URL's user can be a token: ssh://git@host holds none.
    (?: (?<=http://) | (?<=https://) ) [^/\s:@]+ @
    """,
    re.VERBOSE,
)
# ?token=abc or &X-Amz-Signature=abc
_SECRET_IN_QUERY = re.compile(
    r"(?P<name>[?&][\w-]*(?:token|signature|secret|password|sig|key)=)[^&\s'\"#]+", re.IGNORECASE
)

Value = TypeVar("Value")


class Redactor:
    """Masks the secrets that it knows of, and any login in a URL. It starts with those in the environment."""

    def __init__(self, environ: Mapping[str, str] | None = None) -> None:
        if environ is None:
            environ = os.environ
        self.secrets: set[str] = set()
        for name, value in environ.items():
            self.learn(value)
            if _SECRET_NAME.search(name) and value.lower() not in _SWITCH_VALUES:
                self.add(value)

    def add(self, secret: str) -> None:
        """Remember a secret: as it is, as a URL would spell it, and line by line."""
        forms = {secret, unquote(secret), quote(secret, safe=""), *secret.splitlines()}
        # A new set, since another thread may be reading the old one.
        self.secrets = self.secrets | {form for form in forms if len(form) >= SHORTEST_SECRET}

    def learn(self, text: str) -> None:
        """Remember the passwords in this text's URLs, and its `NAME_TOKEN=value` words, wherever they turn up."""
        for match in _LOGIN_IN_URL.finditer(text):
            login = match["user_and_password"]
            if login and "$" not in login:  # with a `$`, it only names a variable
                _user, _, password = login.partition(":")
                self.add(password)
                self.add(_as_basic_auth(login))
        for match in _SECRET_ASSIGNMENT.finditer(text):
            self.add(match["value"])

    def __call__(self, text: str) -> str:
        """Return the text with its secrets masked."""
        # Longest first, since one secret may be part of another.
        for secret in sorted(self.secrets, key=len, reverse=True):
            text = text.replace(secret, MASK)
        if "://" in text:
            text = _LOGIN_IN_URL.sub(f"{MASK}@", text)
            text = _SECRET_IN_QUERY.sub(rf"\g<name>{MASK}", text)
        return text

    def everywhere(self, value: Value) -> Value:
        """Return a copy of a result or event with every text in it masked."""
        return cast(Value, self._masked_copy(value))

    def _masked_copy(self, value: Any) -> Any:
        if isinstance(value, str) and not isinstance(value, Enum):
            return self(value)
        if isinstance(value, list | tuple):
            return type(value)(self._masked_copy(item) for item in value)
        if isinstance(value, Mapping):
            return {key: self._masked_copy(item) for key, item in value.items()}
        if is_dataclass(value) and not isinstance(value, type):
            masked = {field.name: self._masked_copy(getattr(value, field.name)) for field in fields(value)}
            return replace(value, **masked)
        return value


def without_login(url: str) -> str:
    return _LOGIN_IN_URL.sub("", url)


def _as_basic_auth(login: str) -> str:
    """Spell a URL's `user:password` as an Authorization header does."""
    return base64.b64encode(unquote(login).encode(errors="replace")).decode()
