"""Tenants, users and conversation ids as keys that both databases hold alike."""

import re
from urllib.parse import quote, unquote

from store.errors import InputError

_UNSAFE = re.compile(r"[%/\x00\ud800-\udfff]")
#: Postgres indexes keys of up to 2,704 bytes.
_MOST_BYTES = {"tenant": 400, "user": 400, "conversation id": 1_600}


def key(name: object, what: str) -> str:
    if type(name) is not str or not name:
        raise InputError(f"a {what} must be a non-empty string, not {name!r:.60}.")
    if _UNSAFE.search(name):
        name = _UNSAFE.sub(lambda found: quote(found[0], safe="", errors="surrogatepass"), name)
    if len(name) > 100 and len(name.encode()) > _MOST_BYTES[what]:
        raise InputError(f"a {what} may be {_MOST_BYTES[what]} bytes long at most.")
    return name


def name(key: str) -> str:
    return unquote(key, errors="surrogatepass")


def owner(tenant: object, user: object) -> str:
    return f"{key(tenant, 'tenant')}/{key(user, 'user')}"


def tenant_and_user(owner: str) -> tuple[str, str]:
    tenant, user = owner.split("/")
    return name(tenant), name(user)
