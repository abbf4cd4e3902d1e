"""Keeps credentials out of everything that we print or store."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from typing import Any, TypeVar, cast
from urllib.parse import unquote

from bisect_deps.redaction.spellings import Spelling, spellings_of, unwrapped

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
    r"(?P<name>[?&][\w-]*(?:token|signature|secret|password|sig|key)=)(?P<value>[^&\s'\"#]+)", re.IGNORECASE
)
# ${NAME} or $NAME. A password may start with a dollar too, so without braces only capitals count.
_VARIABLE = re.compile(r"\$\{\w+\}|\$[A-Z_]+")
# A whole login such as $token or $user:$password1
_ONLY_VARIABLES = re.compile(r"(\$\{\w+\}|\$\w+)(:\$\{\w+\}|:\$\w+)?")
# The end of a text that announces a secret: PASSWORD=, "token": ", --password or Bearer.
_ANNOUNCES_SECRET = re.compile(
    r"""( (token|key|secret|password|passwd) ['"]? [ ]? [=:] | --[\w-]*(token|key|secret|password)[ ] | bearer[ ] )
        [ ]? ['"]? \Z""",
    re.VERBOSE | re.IGNORECASE,
)
_LONGEST_ANNOUNCEMENT = 40

_VERSION = r"\d+(?:\.\d+)+(?:\.?(?:a|b|rc|post|dev)\d+)*"
# "lib 1.10" or "lib[fast]>=1.9,<1.10"
_NAME_AND_VERSIONS = re.compile(
    rf"(?<![\w.-])(?P<name>[\w.-]+)(?:\[[\w,.-]*\])?(?P<versions>(?:[ ,<>=!~]+{_VERSION})+)"
)
_ONLY_VERSIONS = re.compile(rf"[<>=!~]*{_VERSION}(?:,[<>=!~]*{_VERSION})*")
# The fields of results and records that hold a version, which may be one that neither side has.
_VERSION_FIELDS = frozenset(
    {"version", "good", "bad", "last_good", "first_bad", "first_failing", "fixed_in", "known_bad", "candidates"}
    | {"consumer_version", "tried", "specifier", "moves"}
)

Value = TypeVar("Value")


class Redactor:
    """Masks the secrets that it knows of, and any login in a URL. It starts with those in the environment."""

    def __init__(self, environ: Mapping[str, str] | None = None) -> None:
        if environ is None:
            environ = os.environ
        self._spellings: list[Spelling] = []  # longest first, since one secret may be part of another
        self._public: set[str] = set()  # each word folded
        for name, value in environ.items():
            self.learn(value)
            if _SECRET_NAME.search(name) and value.lower() not in _SWITCH_VALUES:
                self.add(value)

    def add(self, secret: str) -> None:
        """Remember a secret in all its spellings: as a whole, as a URL means it, and line by line."""
        spellings = set(self._spellings)
        for form in {secret, unquote(secret), *secret.splitlines()}:
            if len(form) >= SHORTEST_SECRET:
                spellings |= spellings_of(form)
        # A new list, since another thread may be reading the old one.
        self._spellings = sorted(spellings, key=lambda spelling: (-len(spelling.text), spelling.text))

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

    def exempt(self, words: Iterable[str]) -> None:
        """Remember words that are public: packages' names and versions, and the names of the project's files.

        A secret is not masked inside such a word, nor inside a version that follows one. It is still masked in a
        URL's login, and after words such as `PASSWORD=`.
        """
        self._public = self._public | {_folded(word) for word in words}

    def __call__(self, text: str) -> str:
        """Return the text with its secrets masked."""
        if self._spellings:
            on_one_line = unwrapped(text)
            for spelling in self._spellings:
                if spelling.anchor in on_one_line:
                    text = self._without_secret(text, spelling)
        if "://" in text:
            text = _LOGIN_IN_URL.sub(_masked_login, text)
            text = _SECRET_IN_QUERY.sub(_masked_query, text)
        return text

    def may_continue(self, text: str) -> bool:
        """Whether the text's last line ends in the start of a secret, which may be wrapped onto the next."""
        ending = unwrapped(text)
        return any(spelling.may_continue(ending) for spelling in self._spellings)

    def _without_secret(self, text: str, spelling: Spelling) -> str:
        """Mask one secret, except where it lies within a public word."""
        secret = spelling.text
        public_starts: set[int] = set()
        if secret in text:
            for start, end in self._public_spans(text, secret):
                public_starts.update(range(start, end - len(secret) + 1))

        def masked(match: re.Match[str]) -> str:
            if match.start() in public_starts and not _is_announced(text, match.start()):
                return match[0]
            added_lines = match[0].count("\n") - secret.count("\n")
            return MASK + f"\n{MASK}" * added_lines

        return spelling.pattern.sub(masked, text)

    def _public_spans(self, text: str, secret: str) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each public word in the text that may hold this secret."""
        folded_secret = _folded(secret)
        for word in self._public:
            if folded_secret in word:
                for match in re.finditer(_pattern_for(word), text, re.IGNORECASE):
                    yield match.span()
        for match in _NAME_AND_VERSIONS.finditer(text):
            if _folded(match["name"]) in self._public:
                yield match.span("versions")

    def everywhere(self, value: Value) -> Value:
        """Return a copy of a result or event with every text in it masked. Keys and enums stay as they are."""
        return cast(Value, self._masked_copy(value, field_name=""))

    def _masked_copy(self, value: Any, field_name: str) -> Any:
        if isinstance(value, str):
            if isinstance(value, Enum) or _is_name_or_version(value, field_name):
                return value
            return self(value)
        if isinstance(value, list | tuple):
            return type(value)(self._masked_copy(item, field_name) for item in value)
        if isinstance(value, Mapping):
            return {key: self._masked_copy(item, field_name) for key, item in value.items()}
        if is_dataclass(value) and not isinstance(value, type):
            masked = {field.name: self._masked_copy(getattr(value, field.name), field.name) for field in fields(value)}
            return replace(value, **masked)
        return value


def _folded(word: str) -> str:
    """Spell a word so that `Typing_Extensions` equals `typing-extensions`."""
    return word.lower().replace("_", "-")


def _pattern_for(folded_word: str) -> str:
    """Match the word in either spelling, where no letter or digit touches it."""
    spellings = "[-_]".join(re.escape(part) for part in folded_word.split("-"))
    return f"(?<![a-z0-9]){spellings}(?![a-z0-9])"


def _is_announced(text: str, position: int) -> bool:
    """Tell whether the words before this position say that a secret follows."""
    before = text[max(position - _LONGEST_ANNOUNCEMENT, 0) : position]
    return bool(_ANNOUNCES_SECRET.search(before))


def _is_name_or_version(text: str, field_name: str) -> bool:
    if field_name == "package":
        return bool(re.fullmatch(r"[\w.-]+", text))
    return field_name in _VERSION_FIELDS and bool(_ONLY_VERSIONS.fullmatch(text))


def _masked_login(match: re.Match[str]) -> str:
    """Mask a login, unless a variable stands in place of its password or token."""
    login = match[0].removesuffix("@")
    password_or_token = login.split(":", 1)[-1]
    if _VARIABLE.fullmatch(password_or_token) or _ONLY_VARIABLES.fullmatch(login):
        return match[0]
    return f"{MASK}@"


def _masked_query(match: re.Match[str]) -> str:
    if _VARIABLE.fullmatch(match["value"]):
        return match[0]
    return match["name"] + MASK


def without_login(url: str) -> str:
    return _LOGIN_IN_URL.sub("", url)


def _as_basic_auth(login: str) -> str:
    """Spell a URL's `user:password` as an Authorization header does."""
    return base64.b64encode(unquote(login).encode(errors="replace")).decode()
