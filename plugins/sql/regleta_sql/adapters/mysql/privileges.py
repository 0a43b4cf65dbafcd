"""What the database user may do beyond the mount's needs."""

import re
from collections.abc import Iterable, Iterator

_READING = {"USAGE", "SELECT", "SHOW VIEW", "SHOW DATABASES"}
_WRITING = {"INSERT", "UPDATE", "DELETE", "CREATE", "ALTER", "DROP", "INDEX", "REFERENCES", "CREATE VIEW"}
_NAME = r"(?:`[^`]*`|\"[^\"]*\"|[^ `\"])+"
# It stops before the grantee, after which a grant may show a password's hash.
_GRANT = re.compile(rf"GRANT (?P<privileges>[A-Z_ ,]+?) ON (?P<scope>(?:FUNCTION |PROCEDURE )?{_NAME}) TO ")
_COLUMNS = re.compile(r" \((?:`[^`]*`|[^)`])*\)")


def excess(grants: Iterable[str], *, writable: bool) -> Iterator[str]:
    """A sentence for each line of SHOW GRANTS that gives too much."""
    needed = _READING | _WRITING if writable else _READING
    for line in grants:
        grant = _GRANT.match(_COLUMNS.sub("", line))
        if not grant:
            continue
        held = grant["privileges"].split(", ") + ["GRANT OPTION"] * ("WITH GRANT OPTION" in line)
        # On every database, even SELECT is too much: it reads the accounts' password hashes.
        allowed = {"USAGE", "SHOW DATABASES"} if grant["scope"] == "*.*" else needed
        if extra := [privilege for privilege in held if privilege not in allowed]:
            yield (
                f"The database user has {', '.join(extra)} on {grant['scope']}, "
                "which this mount does not need. Connect as a user with fewer privileges."
            )
