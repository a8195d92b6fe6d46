"""The store: one database, and the users in it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

from store.api.runtime import Notice, Runtime
from store.api.user import User, once
from store.db import archive, catalog, names, verify
from store.db.catalog import Usage
from store.db.database import Target


class Owner(NamedTuple):
    tenant: str
    id: str


class Store:
    """Takes a URL, a path or an Engine; else $CONVSTORE_URL; else a private SQLite file. Share one between threads.

    `schema` is a Postgres schema to keep the tables in. With `migrate=False` it never creates or changes them.
    `timeout` is the longest wait for a lock, in seconds. `on_event` hears of each prune, compaction and failure.
    """

    _EAGER = True

    def __init__(
        self,
        database: Target = None,
        *,
        schema: str | None = None,
        migrate: bool = True,
        timeout: float = 30,
        cache_bytes: int = 128 * 2**20,
        on_event: Callable[[Notice], object] | None = None,
    ) -> None:
        self._runtime = Runtime(database, schema, migrate, timeout, cache_bytes, on_event)
        if self._EAGER:
            self._runtime.open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Waits for background compactions. An Engine that the caller gave stays open."""
        self._runtime.close()

    def user(self, id: str, tenant: str = "default") -> User:
        return User(self._runtime, id, tenant)

    def users(self, tenant: str | None = None) -> list[Owner]:
        """Everyone who has a conversation."""
        found = (Owner(*names.tenant_and_user(owner)) for owner in self._owners())
        return [owner for owner in found if tenant in (None, owner.tenant)]

    def _owners(self) -> list[str]:
        return self._runtime.database.read(catalog.owners)

    def usage(self, by: Sequence[str] = ("tenant", "user")) -> list[Usage]:
        return catalog.usage(self._runtime.database.read, self._owners(), by)

    def verify(
        self,
        anchors: Mapping[tuple[str, str], Mapping[str, str]] | None = None,
        accept: Mapping[tuple[str, str], Mapping[str, Collection[int]]] | None = None,
    ) -> dict[Owner, dict[str, str]]:
        """`User.verify` for everyone. The arguments and the result are by (tenant, user)."""
        anchors, accept = anchors or {}, accept or {}
        stored = map(names.tenant_and_user, {*self._owners(), *self._runtime.database.read(verify.event_owners)})
        owners = [Owner(*owner) for owner in sorted({*anchors, *stored})]
        return {
            owner: self.user(owner.id, owner.tenant).verify(anchors.get(owner), accept.get(owner)) for owner in owners
        }

    def export(self) -> Iterator[str]:
        """The lines of an archive of every user's conversations."""
        return archive.export(self._runtime.database.read, self._owners())

    def restore(self, lines: Iterable[Any]) -> dict[str, int]:
        """Stores an archive under the users that it names, and returns how many events each conversation gained."""
        return self._runtime.database.write(once(archive.restore), archive.parse(lines), None, None)

    def distribute(self) -> list[str]:
        """Shards the tables by owner on Citus, and returns those that were not sharded before."""
        from store.db.distribute import distribute

        return distribute(self._runtime.database)
