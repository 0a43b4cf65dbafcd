"""What every plugin owes the gateway and its agents, as one check."""

import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from regleta.errors import quoted
from regleta.testing.gateways import build_gateway, mount_name
from regleta.testing.rehearsal import Rehearsal
from regleta.testing.stdout import captured_stdout, printed_by_past_import


def check_plugin(
    plugin: object, settings: Mapping[str, Any] | None = None, *, name: str | None = None, timeout: float = 30
) -> None:
    """Start and stop the plugin in a gateway, and raise an `AssertionError` that lists every breach.

    `plugin` is an installed plugin's name, a module of hooks or an `MCPServer`. It is mounted as `name`,
    and has `timeout` seconds to start. No tool is called.
    """
    __tracebackhide__ = True
    name = name or mount_name(plugin)
    at_import = printed_by_past_import(plugin, timeout)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as data_dir, captured_stdout() as written:
        build = partial(build_gateway, {name: (plugin, settings)}, Path(data_dir))
        breaches = Rehearsal(build, timeout).breaches()
    if printed := at_import + written.getvalue():
        breaches.append(f"It wrote {quoted(printed)} to stdout. Use logging, or write to sys.stderr.")
    if breaches:
        raise AssertionError("\n- ".join([f"The plugin {name!r} breaks the contract:", *breaches]))
