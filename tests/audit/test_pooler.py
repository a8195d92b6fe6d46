from datetime import timedelta

from scripts.postgres import NotInstalledError, PgBouncer, Postgres, find_pgbouncer, find_postgres
from store import Store
from tests.audit.tools import found, talk
from tests.shared import unavailable


def test_search_redaction_archives_and_erasure_work_behind_a_transaction_pooler():
    try:
        find_postgres(), find_pgbouncer()
    except NotInstalledError as error:
        unavailable(str(error))
    with Postgres(fast=True) as server, PgBouncer(server) as pooler, Store(pooler.new_database()) as db:
        alice, bob = db.user("alice"), db.user("bob")
        talk(alice.conversation("a"), 60).fork("b")
        assert found(alice.search("question 42")) == [("a", 85)]
        assert [redaction.changed for redaction in alice.redact("question 42")] == [[85], [85]]
        assert found(alice.search("[redacted]")) == [("a", 85)]
        bob.restore(alice.export())
        assert bob.verify() == alice.verify()
        assert (sorted(alice.expire(timedelta(0))), bob.erase().events, db.verify()) == (["a", "b"], 122, {})
