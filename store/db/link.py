"""One driver connection. SQLAlchemy opens it; statements go straight to the driver, which is several times quicker."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from store.errors import DatabaseError

if TYPE_CHECKING:
    from store.db.database import Database

#: What a driver's error means: the connection is gone, a wait ran out, or trying again will not help.
Trouble = Literal["lost", "busy", "fatal"]
#: Up to this many events, an append that turns out to be out of date has wasted little.
SMALL_BATCH = 8


class Link:
    """What the dialects share. Statements use `$1` for parameters, and `{events}` and so on for tables."""

    #: Appended to a SELECT to hold its rows until the transaction ends.
    FOR_UPDATE = ""
    #: Whether the connection is ours alone, so that a statement needs no transaction around it for its settings.
    private = True

    def __init__(self, database: "Database", connection: Any, cursor: Any) -> None:
        self.database, self.connection, self.cursor = database, connection, cursor
        self.statements = database.statements
        #: SQLAlchemy's wrapper of the connection.
        self.pooled: Any = None
        #: Set by any statement that changes a row.
        self.changed = False

    def rows(self, sql: str, *parameters: Any) -> list[Any]:
        return self.cursor.execute(self.statements[sql], parameters).fetchall()  # type: ignore[no-any-return]

    def value(self, sql: str, *parameters: Any) -> Any:
        found = self.rows(sql, *parameters)
        return found[0][0] if found else None

    def run(self, sql: str, *parameters: Any) -> int:
        """Returns how many rows it changed."""
        count: int = self.cursor.execute(self.statements[sql], parameters).rowcount
        if count:
            self.changed = True
        return count

    def commit(self) -> None:
        self.cursor.execute("COMMIT")

    def rollback(self) -> None:
        self.connection.rollback()

    def borrow(self) -> None:
        """Readies a connection of the caller's Engine. `give_back` restores it."""
        raise NotImplementedError

    def give_back(self) -> None:
        raise NotImplementedError

    def begin(self, write: bool) -> None:
        raise NotImplementedError

    def lock(self, name: str) -> None:
        """Excludes other transactions that lock the same name."""
        raise NotImplementedError

    def permit(self, owner: str, allowed: bool) -> None:
        """Lets this transaction past the triggers that refuse updates and deletes."""
        raise NotImplementedError

    def has_table(self, table: str) -> bool:
        raise NotImplementedError

    def insert(self, owner: str, log: int, rows: Sequence[Sequence[Any]]) -> None:
        raise NotImplementedError

    def advance(self, update: str, parameters: Sequence[Any], log: int, rows: Sequence[Sequence[Any]]) -> bool:
        """Runs `update`, whose first parameter is the owner, and inserts the events if it changed a row."""
        if not self.run(update, *parameters):
            return False
        self.insert(parameters[0], log, rows)
        return True

    def has_bits(self, positions: list[int]) -> tuple[str, Any]:
        """A condition that the `bits` column has all these bits, modulo its length; and its parameter, `$2`."""
        raise NotImplementedError

    def scrub(self, rebuild: bool) -> None:
        """Removes from the files what a committed transaction erased, as far as a client can."""


def unusable(where: str, reason: object) -> DatabaseError:
    return DatabaseError(f"cannot use the database {where}: {' '.join(str(reason).split()).rstrip('.')}.")


def scrub(link: Link) -> None:
    """Leaves no stale copy of an erased row, at a cost that grows with the whole database."""
    link.scrub(True)


def checkpoint(link: Link) -> None:
    """Overwrites the erased rows themselves, and no more."""
    link.scrub(False)
