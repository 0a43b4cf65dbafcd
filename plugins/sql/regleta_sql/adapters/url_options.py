"""The options after a URL's `?`, under the spellings that drivers and frameworks give them."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import TypeVar
from urllib.parse import unquote, unquote_plus

from regleta_sql.domain.errors import SqlError

T = TypeVar("T")

TRUE, FALSE = ("true", "1", "yes", "on"), ("false", "0", "no", "off")


def folded(name: str) -> str:
    """ssl-mode, ssl_mode and sslMode are one name."""
    return name.lower().replace("-", "").replace("_", "")


def folded_names(names: str) -> frozenset[str]:
    return frozenset(folded(names).split())


def either(if_true: T, if_false: T) -> dict[str, T]:
    return dict.fromkeys(TRUE, if_true) | dict.fromkeys(FALSE, if_false)


# These tune another program's pool and waits. A mount has its own pool, and its `timeout`.
POOLING = folded_names("""
    connection_limit pool_timeout socket_timeout statement_cache_size max_connection_lifetime
    max_idle_connection_lifetime pool pool_size max_overflow pool_recycle pool_pre_ping checkout_timeout
    reaping_frequency idle_timeout timeout reconnect conn_max_age conn_health_checks prepared_statements
    tcpKeepAlive
""")


@dataclass(frozen=True)
class Option:
    name: str
    """As it was written."""
    value: str = field(repr=False)

    @property
    def key(self) -> str:
        return folded(self.name)

    def choice(self, meanings: Mapping[str, T]) -> T:
        for value, meaning in meanings.items():
            if folded(value) == folded("".join(self.value.split())):
                return meaning
        raise SqlError(f"The url's {self.name} must be one of {', '.join(meanings)}.")

    def refuse_writing(self, *, writable: bool) -> None:
        if writable:
            raise SqlError(f"The url's {self.name} says read-only, but `writable` is true. Remove one.")


def read_options(
    query: str, known: Collection[str], advice: str, *, plus_is_space: bool = False
) -> Iterator[Option]:
    """Refuses any option that is not `known`, as it might have protected something or chosen other data."""
    decode = unquote_plus if plus_is_space else unquote
    pairs = [pair for pair in query.split("&") if pair]
    # A password that was not percent-encoded runs on into what look like options.
    last_at = max((number for number, pair in enumerate(pairs, 1) if "@" in pair), default=0)
    after_password = False
    for number, pair in enumerate(pairs, 1):
        name, equals, value = pair.partition("=")
        try:
            option = Option(decode(name), decode(value, errors="strict"))
        except UnicodeError:
            raise SqlError(f"The url's option number {number} is not UTF-8. Write a % as %25.") from None
        if option.key not in known:
            if after_password or number <= last_at:
                shown = f"number {number} (not shown, as it may be part of a password: write & as %26)"
            else:
                shown = repr(option.name[:100])
            near = "".join(f" Is it {key}?" for key in get_close_matches(option.key, known, 1, 0.85))
            raise SqlError(f"url has the unknown option {shown}.{near} Remove it, or {advice}")
        if not equals or "\0" in option.value:
            raise SqlError(f"The url's option number {number} needs a value, as in name=value, with no NUL.")
        after_password = after_password or option.key.endswith("password")
        yield option
