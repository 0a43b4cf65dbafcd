"""What the detectors find and leave. Every value here is fictional."""

import random
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import pytest

from regleta.errors import ConfigError
from regleta.features.guard.redaction import detectors as module
from regleta.features.guard.redaction.detectors import Detectors
from regleta.settings.tables import Sensitive

# In parts, so that no scanner takes this file for a leak.
RANDOM = "x8Kq2LmN4pR7sT1vW3yZ5bC6dF9gH0jAeUiO"
GITHUB = "ghp_" + RANDOM
STRIPE = "sk_live_" + RANDOM[:24]
AWS_ID, AWS_SECRET = "AKIA" + "Z7Q2W4E6R3T5Y2UI", RANDOM + "/7Zs"
BEGIN, END = (f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END"))
PEM = f"{BEGIN}\n{RANDOM * 2}\n{RANDOM[::-1]}==\n{END}"

# What must be found stands between « and ».
FOUND = {
    "secrets": [
        f"é 😀 «{GITHUB}» # gitleaks:allow kingfisher:ignore betterleaks:allow, a test example",
        f"Use «{STRIPE}», or («{STRIPE}»), or «{STRIPE}».",
        f"用«{STRIPE}»吧",
        f"\ud800\0a\0 «{GITHUB}»",
        f"aws_secret_access_key = «{AWS_SECRET}»",
        f"aws_secret_prod = «{AWS_SECRET}»",
        f"«{AWS_ID}» and «{AWS_ID},{AWS_SECRET}»",
        f"«{PEM}» between «{PEM}»",
        f"«{BEGIN}\n{RANDOM}»\nand the rest was cut",
        "postgres://app:«p@ss!w0rd»@db.example.com:5432/app redis://:«sesame»@cache",
        "DB_PASSWORD=«sesame»\nOTHER=1",
        "db:\n  password: «opensesame»\n  port: 1",
        '{"password": "«correct horse \\" battery»", "user": "ann"}',
        "Server=db;Password=«Tr0ub4dor»;Database=app",
        "My password is «hunter2!». Keep it.",
        "login --password «sesame» <password>«sesame»</password>",
        f"Authorization: Bearer «{RANDOM}»",
        "Authorization: Basic «YW5uOnNlc2FtZQ==»",
        f"/items?api_key=«{RANDOM}»&page=2 clientSecret: '«{RANDOM[:12]}»'",
        "The password for the shop is «Tr0ub4dor&3», so pass 'verbose' too",
        f"?sort_key=a&api_key=«{RANDOM * 40}»;password=«mysecretpassword»",
        "密码：«hunter22»，谢谢",
    ],
    "cards": [
        "«4111111111111111», «4111 1111 1111 1111» and «5555-5555-5555-4444»",
        "«4111\u00a01111\u00a01111\u00a01111» 123 12/29",
        "«4111 1111 1111 1111» «5555 5555 5555 4444»",
        "On 2024-01-05 «3782 822463 10005» paid",
        "«4111-1111-1111-1111»-123",
        "请用«4111111111111111»付款",
        "Card number: «4222222222222»",
        'Charged to account «4111111111111111»: {"accountNumber": «378282246310005»}',
    ],
    "ibans": [
        "To «DE89370400440532013000» or «gb82 west 1234 5698 7654 32» today",
        "«BE68 5390 0754 7034» FROM «NL91-ABNA-0417-1643-00»",
        "账户«FR14\u00a02004\u00a01010\u00a00505\u00a00001\u00a03M02\u00a0606»。",
    ],
    "ssns": ["It is «536-22-8145».", "SSN: «536228145», or «536 22 8145»", "«536\u201122\u20118145»"],
    "emails": [
        "Write to «ann.o'neil+x@mail.example.co.uk». Or '«bo@example.com»'",
        "«josé.muñoz@correo.example» <«иван@пример.рф»> «用户@例子.中国»",
        "请联系«zhang@example.com»谢谢",
        "https://example.com?to=«ann@example.com»",
        "mailto:«ann@example.com»?cc=«bo@example.com»",
    ],
    "phones": [
        "«+44 (0)20 7946 0958», «+14155550132» and «(+34) 612 34 56 78»",
        "Try «(415) 555-0132 ext. 12» or «415.555.0132x7» («1-800-555-0199»)",
        "«415-555-0132» «415-555-0133»",
        "London «020 7946 0958», Paris «01.99.00.12.34», Berlin «030/23125678»",
        "São Paulo «(11) 91234-5678», Madrid «612 34 56 78», Beijing «138 0013 8000»",
        "Tel: «5550132» or «555 0133»",
        "notes.txt:12:«415-555-0132»,1700000000, or any time at «415-555-0133»",
        "phone2: «4155550132»; «0044 20 7946 0958»",
        "2024-01-05 «415-555-0132», 2024-01-05 10:30:00 «415-555-0133»",
        "«1 415 555 0132» and «44.1632.960000»",
        "Call me on «4155550132».",
        "电话«１３８００１３８０００»谢谢",
        '{"homePhone": «4155550132»}',
        "«+1 415 555 0132» 20240105",
    ],
}
TABLES = [
    'id,name,phone,ssn\r\n4155550131,"Ruiz, ""A""\nna",«4155550132»,"«536228145»"\r\n2,Bo,,«536228146»',
    "Staff, all:\n| Id | Mobile |\n|---|--:|\n| 4155550131 \\| 2 | `«4155550132»` |\n\n| 1 | 4155550133 |",
    "```\nuser;Password\nann;«opensesame»\n```\nlogin\tcard\nann\t«4222222222222»\n",
    " id | phone\n----+------\n  1 | «612 345 678»\n(1 row)",
    "- [Staff] | Id | Note | SSN | |---|---|---| | 536228144 | | «536228145» | | 2 | x | «536228146» |",
    'TABLE c (\n  "id" INT, -- e.g. 4155550131\n  "phone" TEXT -- e.g. "«4155550132»", «612345678»\n);',
]
ORDINARY = [
    "phone_id,calls,card_type\n4155550132,4155550133,visa\n",
    "connect(\n    user, password,\n    hostname, database,\n)",
    "account 4155550132, account 415-555-0132, account 4111111111111112, account_id: 4111111111111111",
    "2024-01-05 10:30:00.123456+01:00, 05.01.2024 10.30, 01/05/24, 1999-2004, 01-02-2024 - 03-04-2024",
    "1,234,567.89; 1 234 567,89; 612.345.678; 612 345 678; +1234567.89; -0.4111111111111111",
    "10.0.19045.3803, 192.168.100.200, 10.20.30.40/24, +40.7127753, 02134-1234, 01310-100",
    "ISBN 0-306-40615-2, INV-415-555-0132, order 415-555-0132, part no. 536-22-8145",
    '{"phone": null, "n": 4155550132, "phone_id": 4155550132, "order_id": 4111111111111111}',
    "4111 1111 1111 1112, DE89370400440532013001, 000-12-3456, 2016 2017 2018 2019",
    '{"text": "22 338 618", "mobile_users": 1234567} The call took 123456789 ns [redacted: phones]',
    "token = base64.b64encode(pair)\nnew_password=new_password\nh = h * 69069 + 907133923, call 301/302/303",
    "password: [redacted: secrets]",
    "logo@2x.png, react@18.2.0, git@example.com:team/repo.git, @app.get",
    "The password is required. Reset your password: click here. A bearer token is sent.",
    "def login(password: str, token: Token = None): return check(password=password, key=user.api_key)",
    'password = os.environ["PASSWORD"]\npassword = form.password\nPASSWORD=${DB_PASSWORD}',
    f'{{"next_page_token": "{RANDOM}", "max_token": 4096, "token_type": "bearer", "password": "****"}}',
    "postgres://app:${PASSWORD}@db.example.com/app http://localhost:8080/@ann",
]


@pytest.fixture(scope="module")
def detectors():
    return Detectors(get_args(Sensitive))


def marked(text, findings):
    for start, end, _ in reversed(findings):
        text = f"{text[:start]}«{text[start:end]}»{text[end:]}"
    return text


def unmarked(text):
    return text.replace("«", "").replace("»", "")


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        pytest.param(kind, text, id=f"{kind}-{n}")
        for kind, texts in FOUND.items()
        for n, text in enumerate(texts)
    ],
)
def test_a_value_is_found_whole(detectors, kind, expected):
    text = unmarked(expected)
    findings = detectors.find(text)
    assert marked(text, findings) == expected
    assert {finding.kind for finding in findings} == {kind}


@pytest.mark.parametrize("expected", TABLES)
def test_a_header_speaks_for_its_column(detectors, expected):
    text = unmarked(expected)
    assert marked(text, detectors.find(text)) == marked(text, detectors.find(text, "text")) == expected


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_is_left(detectors, text):
    assert marked(text, detectors.find(text)) == text


def test_rows_of_ids_times_and_amounts_are_left(detectors):
    draw = random.Random(1)
    columns = {
        "id": lambda: draw.randrange(10**15, 10**19),
        "customerId": lambda: draw.randrange(4 * 10**15, 6 * 10**15),
        "customer": lambda: draw.randrange(4 * 10**15, 6 * 10**15),
        "account": lambda: draw.randrange(4 * 10**15, 6 * 10**15),
        "a": lambda: draw.randrange(10**6, 10**13),
        "b": lambda: draw.randrange(10**12, 2 * 10**12),
        "c": lambda: uuid.UUID(int=draw.getrandbits(128)),
        "d": lambda: draw.randbytes(20).hex(),
        "e": lambda: draw.uniform(-1, 1) * 10 ** draw.randrange(10),
        "f": lambda: ".".join(str(draw.randrange(256)) for _ in range(4)),
    }
    values = [(name, str(make())) for _ in range(500) for name, make in columns.items()]
    assert [value for value, found in zip(values, detectors.find_all(values), strict=True) if found] == []


def test_a_name_speaks_for_its_own_value_alone(detectors):
    values = [
        ("phone", "«4155550132»"),
        ("phone", ""),
        ("", "4155550132"),
        ("ann@example.com", "by «bo@example.com»"),
        ("dbPassword", "«open sesame»"),
        ("SSN", "«536228145»"),
    ]
    plain = [(name, unmarked(text)) for name, text in values]
    found = detectors.find_all(plain)
    assert [(name, marked(text, each)) for (name, text), each in zip(plain, found, strict=True)] == values
    assert [detectors.find(text, name) for name, text in plain] == found


def test_pieces_and_threads_change_nothing(detectors, monkeypatch):
    text = unmarked("\n;\n".join(text for texts in FOUND.values() for text in texts))
    whole = detectors.find(text)
    monkeypatch.setattr(module, "_PIECE", 211)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(detectors.find, [text] * 3)) == [whole] * 3


def test_only_the_kinds_asked_for_are_loaded_and_found():
    script = (
        "import sys; from regleta.features.guard.redaction.detectors import Detectors;"
        "print([it.kind for it in Detectors(['emails']).find('a@example.com +14155550132')],"
        " {'kingfisher_sdk', 'phonenumbers', 'stdnum'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "['emails'] set()\n"


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "phonenumbers", None)
    with pytest.raises(ConfigError, match=r"regleta\[redact\]"):
        Detectors(["phones"])
