from tests.store.conftest import new_conninfo, postgres

__all__ = ["new_conninfo", "postgres"]
