import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

KEY = "admin-key-0123456789"
CONFIG = f'plugins = ["template"]\nadmin_key = "{KEY}"'
JSON = {"Content-Type": "application/json"}


def trial(value):
    return b'{"method": "tools/call", "name": "greet", "arguments": {"name": %s}}' % value


def test_first_requests_that_come_together_are_all_answered(serve):
    served = serve(CONFIG)
    with ThreadPoolExecutor(8) as threads:
        answers = threads.map(
            lambda key: served.get("/admin/api/mounts", key).status_code, [KEY, "wrong"] * 4
        )
        assert list(answers) == [200, 401] * 4


def test_every_answer_is_private_and_every_error_has_one_shape(serve):
    served = serve(CONFIG)
    served.call("greet", {"name": "Ana"}, KEY)
    served.items("audit", KEY)
    with closing(sqlite3.connect(".regleta/regleta.db")) as store, store:
        store.execute("UPDATE regleta_audit SET arguments = 'damaged'")
    for request, body, headers, status, words in [
        ("GET session", None, {}, 200, ""),
        ("GET audit/export?agent=nobody", None, {}, 200, ""),
        ("POST trials", b"\xef\xbb\xbf" + trial(b'"Ana"'), JSON, 200, ""),
        ("GET tools?cursor=x", None, {}, 400, "cursor"),
        ("POST keys", b'{"agent": ', JSON, 400, "not valid JSON"),
        ("POST keys", b'{"agent": "\xff"}', JSON, 400, "not valid JSON"),
        ("POST trials", trial(b"NaN"), JSON, 400, "not valid JSON"),
        ("POST trials", trial(b'"\\ud800"'), JSON, 400, "not valid JSON"),
        ("POST trials", trial(b"[" * 120 + b"]" * 120), JSON, 400, "deeper than 100"),
        ("POST trials", trial(b"[" * 5000 + b"]" * 5000), JSON, 400, "deeper than 100"),
        ("GET tools", None, {"Authorization": "Bearer wrong"}, 401, "not valid"),
        ("POST reload", None, {"Origin": "https://example.com"}, 403, "Origin"),
        ("GET nothing", None, {}, 404, "Not Found"),
        ("PUT tools", None, {}, 405, "Not Allowed"),
        ("POST keys", b'{"agent": "admin"}', {}, 415, "Content-Type"),
        ("POST keys", b"[]", JSON, 422, "body"),
        ("GET activity?span=2h", None, {}, 422, "'15m'"),
        ("GET audit", None, {}, 500, "log"),
    ]:
        method, path = request.split()
        headers = {"Authorization": f"Bearer {KEY}"} | headers
        answer = served.http.request(method, f"{served.base}/admin/api/{path}", content=body, headers=headers)
        assert answer.status_code == status, (request, answer.text)
        assert answer.headers["Cache-Control"] == "no-store"
        assert answer.headers["X-Content-Type-Options"] == "nosniff"
        if status != 200:
            message = answer.json()["error"]["message"]
            assert answer.json() == {"error": {"code": status, "message": message}}
            assert words in message
