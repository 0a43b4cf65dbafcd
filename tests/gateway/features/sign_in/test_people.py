"""An admin sees who is signed in and connected, and removes a leaver."""

import sqlite3
from contextlib import closing

from tests.support.oauth_client import OAuthClient

ADMIN = "fictional-admin-key"
NAMES = {"ana": "fictional-key-1", "Íñigo": "fictional-key-2", "zoe": "fictional-key-3"}
CONFIG = f"""
plugins = []
admin_key = "{ADMIN}"
public_url = "http://127.0.0.1:3001"
mounts.wiki = {{ command = "never-started", account = "token", env.TOKEN = "{{token}}" }}
""" + "".join(f'agents."{name}" = {{ key = "{key}", allow = ["*"] }}\n' for name, key in NAMES.items())


def test_people_are_listed_and_a_leaver_loses_all_that_is_theirs(serve, tmp_path):
    served = serve(CONFIG)
    client = OAuthClient(served)
    tokens = {name: client.sign_in(NAMES[name]) for name in ("zoe", "ana")}
    for key in NAMES.values():
        pasted = {"json": {"token": "fictional-wiki-token"}, "headers": {"Authorization": f"Bearer {key}"}}
        served.http.put(f"{served.base}/account/api/mounts/wiki", **pasted).raise_for_status()

    first = served.get("/admin/api/people?limit=2", ADMIN)
    assert "fictional" not in first.text
    assert "rgt_" not in first.text
    people = first.json()["items"] + served.items(f"people?cursor={first.json()['next']}", ADMIN)
    assert [(it["name"], len(it["clients"]), it["accounts"][0]["mount"]) for it in people] == [
        ("ana", 1, "wiki"),
        ("Íñigo", 0, "wiki"),
        ("zoe", 1, "wiki"),
    ]
    assert served.items("people?search=INI", ADMIN) == [people[1]]

    leaver = {"identity": people[0]["identity"]}
    assert served.change("people/remove", NAMES["zoe"], leaver).status_code == 403
    assert served.change("people/remove", ADMIN, leaver).json() == people[0]
    assert served.change("people/remove", ADMIN, leaver).status_code == 404
    assert served.items("people", ADMIN) == people[1:]
    assert served.post("tools/list", key=tokens["ana"]["access_token"]).status_code == 401
    assert client.refresh(tokens["ana"]).status_code == 400
    assert served.post("tools/list", key=tokens["zoe"]["access_token"]).status_code == 200
    [row] = served.items("audit?agent=admin&name=ana", ADMIN)
    assert (row["method"], row["detail"]) == (
        "admin/people/remove",
        "Clients signed out: 1. Browser sessions ended: 0. Accounts erased: wiki.",
    )
    [path] = tmp_path.rglob("regleta.db")
    with closing(sqlite3.connect(path)) as store:
        kept = store.execute("SELECT agent FROM regleta_credentials WHERE sealed IS NOT NULL").fetchall()
    assert sorted(kept) == [("zoe",), ("Íñigo",)]
