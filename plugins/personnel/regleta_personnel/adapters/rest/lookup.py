"""One person, by an id that cannot change the path."""

from urllib.parse import quote

from regleta_personnel.adapters.rest.personas import Persona, personas_in
from regleta_personnel.adapters.rest.session import Session


async def fetch(session: Session, employee_id: str) -> Persona | None:
    # Servers and proxies resolve dots and slashes even when they are percent-encoded.
    if not employee_id.strip(". ") or not employee_id.isprintable() or set(employee_id) & set("/\\;%"):
        return None
    reply = await session.send("GET", path_of(employee_id))
    # 400 and 422 are for an id of the wrong type. A lenient backend answers "007" with person 7.
    return None if reply.status in (400, 404, 422) else personas_in(reply.json()).get(employee_id)


def path_of(employee_id: str) -> str:
    return f"/api/personas/{quote(employee_id, safe='')}"
