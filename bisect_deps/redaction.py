"""Keeps credentials out of everything that we print or store."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from typing import Any, TypeVar
from urllib.parse import quote, unquote

MASK = "****"
SHORTEST_SECRET = 4  # masking "1" or "on" would garble every version number
_SECRET_NAME = re.compile(r"(^|_)(TOKEN|KEY|SECRET|PASSWORD)$", re.IGNORECASE)
# Without a password, only a web URL's user can be a token: `ssh://git@host` holds none.
_USERINFO = re.compile(r"(?<=://)([^/\s:@]*:[^/\s]+)@|(?:(?<=http://)|(?<=https://))([^/\s:@]+)@")
_SIGNED_QUERY = re.compile(r"(?i)([?&][\w-]*(?:token|signature|secret|password|sig|key)=)[^&\s'\"#]+")

Value = TypeVar("Value")


class Redactor:
    def __init__(self, environ: Mapping[str, str] | None = None) -> None:
        self.secrets: set[str] = set()
        for name, value in (os.environ if environ is None else environ).items():
            self.learn(value)
            if _SECRET_NAME.search(name) and value.lower() not in ("true", "false", "none"):
                self.add(value)

    def add(self, secret: str) -> None:
        forms = {secret, unquote(secret), quote(secret, safe=""), *secret.splitlines()}
        self.secrets = self.secrets | {form for form in forms if len(form) >= SHORTEST_SECRET}

    def learn(self, text: str) -> None:
        """Remember the passwords in this text's URLs, and its `NAME_TOKEN=value` words, wherever they turn up."""
        for login, _ in _USERINFO.findall(text):
            if login and "$" not in login:
                self.add(login.partition(":")[2])
                self.add(base64.b64encode(unquote(login).encode(errors="replace")).decode())
        for value in re.findall(r"\b[A-Z0-9_]+_(?:TOKEN|KEY|SECRET|PASSWORD)=['\"]?([^\s'\"$;]+)", text):
            self.add(value)

    def __call__(self, text: str) -> str:
        for secret in sorted(self.secrets, key=len, reverse=True):
            text = text.replace(secret, MASK)
        if "://" in text:
            text = _SIGNED_QUERY.sub(rf"\1{MASK}", _USERINFO.sub(f"{MASK}@", text))
        return text

    def everywhere(self, value: Value) -> Value:
        """A copy of a result or event with every text in it redacted."""
        clean: Any = value
        if isinstance(value, str) and not isinstance(value, Enum):
            clean = self(value)
        elif isinstance(value, list | tuple):
            clean = type(value)(map(self.everywhere, value))
        elif isinstance(value, Mapping):
            clean = {key: self.everywhere(item) for key, item in value.items()}
        elif is_dataclass(value) and not isinstance(value, type):
            clean = replace(value, **{each.name: self.everywhere(getattr(value, each.name)) for each in fields(value)})
        return clean  # type: ignore[no-any-return]


def without_login(url: str) -> str:
    return _USERINFO.sub("", url)
