"""Finds the last updated sessions that contain a text, in the tables that `search_index` keeps."""

from collections.abc import Collection

from teamster.store.columns import BY_AGE, bigint
from teamster.store.dialect import Transaction
from teamster.store.search_index import LONGEST_INDEXED, SessionIndex, Texts, fold, gram_numbers, session_gram

_FIRST_BUDGET = 200
_GLANCE = 8
"""How many of a session's texts are read before the index is asked about the rest."""
_MOST_GRAMS = 64


class Search:
    """A rare text is found fastest through the index, and a common one by reading the newest sessions.

    Which it is cannot be known beforehand, so the two ways take turns, each time with a larger budget.
    """

    def __init__(self, transaction: Transaction, scope: str, text: str) -> None:
        self._transaction, self._dialect, self._scope = transaction, transaction.dialect, scope
        self._overruled: list[int] = []
        self._wanted, text = fold(text), text.casefold()
        grams = [text[start : start + 3] for start in range(max(len(text) - 2, 1))]
        self._grams = grams[:: len(grams) // _MOST_GRAMS + 1]

    def ids(self, limit: int) -> Collection[str]:
        """The ids of sessions that match, as their column holds them. The `limit` last updated are among them."""
        self._transaction.run(self._dialect.begin_search)
        behind = "SELECT id, unindexed_from FROM teamster_sessions WHERE scope = ? AND unindexed_from IS NOT NULL"
        known = {id for id, start in self._transaction.rows(behind, self._scope) if self._in_records(id, start)}
        newest = self._glance(limit)
        if all(seen or id in known for id, seen, _ in newest):
            return [id for id, _, _ in newest]
        known |= self._in_long_texts()
        budget = max(_FIRST_BUDGET, 4 * limit)
        while True:
            known.update(indexed := self._in_index(budget))
            if len(indexed) < budget:
                return known
            found = []
            for id, seen, has_more in (newest := self._glance(budget)):
                if seen or id in known or (has_more and id in self._in_index(1, id)):
                    found.append(id)
                    if len(found) == limit:
                        return found
            if len(newest) < budget:
                return found
            budget *= 4

    def _glance(self, count: int) -> list[tuple[str, bool, bool]]:
        """For the newest sessions: the id, whether one of a few of its texts matches, and whether it has more."""
        texts = "SELECT serial, body FROM teamster_texts t WHERE t.scope = s.scope AND t.id = s.id ORDER BY part"
        query = f"""SELECT id, EXISTS (SELECT 1 FROM ({texts} LIMIT {_GLANCE}) few WHERE {self._matches}),
            EXISTS ({texts} LIMIT 1 OFFSET {_GLANCE})
            FROM teamster_sessions s WHERE scope = ? AND {BY_AGE} ORDER BY updated_at DESC, id DESC LIMIT ?"""
        return self._transaction.rows(query, self._wanted, self._scope, bigint(count))

    def _in_index(self, count: int, id: str | None = None) -> list[str]:
        """The session of each of `count` matching texts. With `id`, only that session's texts are looked at."""
        grams = gram_numbers(self._scope, [*self._grams, session_gram(id)] if id else self._grams)
        # Two grams may have one number, so the columns are checked too. With `|| ''` their index is not used.
        query = f"""SELECT id FROM {self._dialect.texts_with_grams}
            AND scope || '' = ? AND id = COALESCE(?, id) AND {self._matches} LIMIT ?"""
        return [each for (each,) in self._transaction.rows(query, grams, self._scope, id, self._wanted, bigint(count))]

    def _in_long_texts(self) -> set[str]:
        query = f"""SELECT id FROM teamster_texts
            WHERE scope = ? AND length(body) > {LONGEST_INDEXED} AND {self._matches}"""
        return {id for (id,) in self._transaction.rows(query, self._scope, self._wanted)}

    def _in_records(self, id: str, start: int) -> bool:
        """Whether the session matches in the records that are not indexed yet."""
        index = SessionIndex(self._transaction, self._scope, id)
        taken: set[str] = set()

        def earlier(part: str) -> bytes:
            if part in taken:  # the message has ended, and another has its id
                return b""
            taken.add(part)
            for serial, body in index.open_text(part):
                if self._wanted in body:  # these records may discard the message, so they decide and not its row
                    self._overruled.append(serial)
                return body
            return b""

        texts = Texts(earlier)
        if any(self._wanted in text for page in index.pages(start - 1) for text in texts.finished_in(page)):
            return True
        return any(self._wanted in text for text in texts.unfinished().values())

    @property
    def _matches(self) -> str:
        """The condition on a row of `teamster_texts`."""
        serials = ", ".join(map(str, self._overruled))
        return f"{self._dialect.contains} AND serial NOT IN ({serials})" if serials else self._dialect.contains
