"""How the console is served, and which origins the guard takes for it."""

KEY = "fictional-admin-key"


def test_the_files_need_no_key_and_come_with_a_strict_policy(serve):
    served = serve(f'plugins = []\nadmin_key = "{KEY}"')
    assert f"Console: {served.base}/admin\n" in served.output
    for path, kind in {"": "text/html", "/": "text/html", "/console/core/api.js": "text/javascript"}.items():
        answer = served.get(f"/admin{path}")
        assert (answer.status_code, answer.headers["Content-Type"]) == (200, f"{kind}; charset=utf-8")
        policy = answer.headers["Content-Security-Policy"]
        assert "unsafe" not in policy
        assert {"default-src 'none'", "frame-ancestors 'none'", "require-trusted-types-for 'script'"} <= set(
            policy.split("; ")
        )
    for path in ("absent.js", "%2e%2e/console_files.py", "%2e%2e/api/keys"):
        assert served.get(f"/admin/console/{path}").status_code == 404
    assert served.get("/admin/api/keys").status_code == 401
    assert served.get("/admin", headers={"Host": "gateway.example"}).status_code == 421


def test_off_loopback_its_own_origin_is_taken_only_with_a_key_or_for_the_files(serve):
    anonymous = '[agents.anonymous]\nallow = ["*"]'
    served = serve(f'plugins = []\nhost = "0.0.0.0"\nadmin_key = "{KEY}"\n{anonymous}')

    def sent_from(origin):
        return {"Host": "gateway.example:3001", "Origin": origin}

    own = sent_from("http://gateway.example:3001")
    assert served.get("/admin/console/main.js", headers=own).status_code == 200
    assert served.get("/admin/api/mounts", KEY, own).status_code == 200
    # This is all that a rebound page could send.
    assert served.post("ping", headers=own).status_code == 403
    assert served.post("ping", headers=own | {"Authorization": "Basic eA=="}).status_code == 403
    assert served.post("ping", key="guessed", headers=own).status_code == 401
    for origin in ("http://other.example", "http://gateway.example:8080", "null"):
        assert served.get("/admin/api/mounts", KEY, sent_from(origin)).status_code == 403
        assert served.get("/admin", headers=sent_from(origin)).status_code == 403
