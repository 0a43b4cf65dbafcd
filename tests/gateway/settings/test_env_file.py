"""A `.env` line that would be skipped or misread stops the gateway."""

from pathlib import Path

import pytest

from regleta.errors import ConfigError
from regleta.settings import load_settings


@pytest.mark.parametrize(
    "line",
    [
        'REGLETA_ADMIN_KEY="hunter2',
        "export REGLETA_ADMIN_KEY='hunter2",
        'REGLETA_ADMIN_KEY="hunter2"x',
        'REGLETA_ADMIN_KEY="hunter2\nOTHER="x"',
        'OTHER="hunter2\nREGLETA_ADMIN_KEY=abc"',
        "REGLETA_ADMIN_KEY hunter2",
        "REGLETA_ADMIN_KEY: hunter2",
        "REGLETA_ADMIN_KEY:hunter2",
        "set REGLETA_ADMIN_KEY=hunter2",
        '$env:REGLETA_ADMIN_KEY="hunter2"',
        "hunter2",
    ],
)
def test_a_wrong_line_is_named_but_not_shown(line):
    Path(".env").write_text(f"# ours\nPORT=4000\n\n{line}\n")
    with pytest.raises(ConfigError, match=r"\.env is not valid: .*\(at line 4\)") as raised:
        load_settings()
    assert "hunter2" not in str(raised.value)


def test_the_usual_forms_are_read():
    Path(".env").write_bytes(
        b'\xef\xbb\xbfexport A=1 # one\r\n\r\nB = "two\r\nlines"\r\nPASSED_ON\r\nC=\r\n# end'
    )
    variables = load_settings().variables
    assert [variables.get(name) for name in ("A", "B", "PASSED_ON", "C")] == ["1", "two\nlines", None, ""]


def test_a_virtual_environment_of_that_name_is_left_alone():
    Path(".env").mkdir()
    assert load_settings().port == 3001


def test_the_gateway_does_not_start_open(regleta):
    Path(".env").write_text('REGLETA_ADMIN_KEY="hunter2')
    refused = regleta("serve", "--port", "0", timeout=20)
    assert (refused.returncode, "closing quote" in refused.stderr) == (1, True)
