"""What a client does for a server beyond its entry: its command line, folder and environment."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from regleta.errors import RegletaError
from regleta.features.clients.importing.servers import COMMAND_LINE, Server, as_object
from regleta.settings.credentials import names_a_secret

OUR_VARIABLE = re.compile(r"REGLETA_.*|MCP_.*_(?:SECRET|SETTING)")

# These hand a server a few variables, much as Regleta does. The others hand it their whole environment.
_SPARING_CLIENTS = ("claude-desktop", "codex")
_BASIC = ("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER")
_PROXY = r"(?i:https?|all|no)_(?i:proxy)"
_NETWORK = re.compile(
    rf"{_PROXY}|\w*SSL_CERT_(?:FILE|DIR)|\w+_CA_(?:BUNDLE|CERTS|CERTS_FILE)|PIP_CERT"
    r"|NODE_USE_(?:SYSTEM_CA|ENV_PROXY)|UV_(?:NATIVE_TLS|SYSTEM_CERTS)"
)
# The programs that download a server, and the certificate variables that each reads.
_LAUNCHERS = {
    **dict.fromkeys(("uv", "uvx"), r"SSL_CERT_\w+|UV_\w+"),
    **dict.fromkeys(("npx", "npm", "pnpm", "pnpx", "yarn", "bun", "bunx"), r"NODE_\w+"),
    "pipx": r"SSL_CERT_\w+|PIP_CERT|REQUESTS_CA_BUNDLE",
}
_LOCALE = re.compile(r"LANG|LC_ALL|TZ|TMPDIR")
_OFTEN_NEEDED = re.compile(
    r"(?:AWS|AZURE|GOOGLE|GCLOUD|CLOUDSDK|DOCKER|KUBE|NPM_CONFIG|npm_config|NODE_|PIP_|UV_|PYTHON|PG).*"
    r"|.*(?:_HOME|_URL|_URI)|SSH_AUTH_SOCK|(?:WAYLAND_)?DISPLAY|VIRTUAL_ENV|LD_LIBRARY_PATH"
)
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\$\{[^{}]*\}|\\ |\S)+""")
_RELATIVE = re.compile(
    r"\.\.?(?:[/\\].*)?|\w[\w./\\-]*\.(?:[cm]?[jt]s|py|jar|dll|sh|rb|php|json|toml|ya?ml|db|sqlite3?|env)"
)


def split_command(command: str, folder: Path) -> tuple[dict[str, str], list[str]]:
    """The leading `NAME=value`s and the words of a command, be it a whole line or a path with spaces."""
    typed = _WORD.findall(command)
    words = [re.sub(r"""(["'])(.*?)\1|\\( )""", r"\2\3", word) for word in typed]
    if not words or _exists(command, folder):
        return {}, [command]
    is_a_line = (
        words[0] != typed[0]
        or re.fullmatch(r"[\w.-]+|\w+=.*|.*\.(?:exe|cmd|bat|sh|py|js)|.*/bin/[^/]+", words[0])
        or os.path.isfile(folder / os.path.expanduser(words[0]))  # noqa: PTH111, PTH113 - Path's raise
        or any(re.match(r"--?\w", word) for word in words[1:])
        # What follows a space in a path is more of the path.
        or not re.search(r"[/\\]|\.(?:exe|cmd|bat)$", " ".join(words[1:]))
    )
    if not is_a_line:
        return {}, [command]
    if {"&&", "||", "|", ";", ">", "<", "2>", "2>&1"} & set(typed):
        raise RegletaError('Its command needs a shell. Make it "sh", with the args "-c" and that line.')
    assigned = {}
    while len(words) > 1 and (found := re.fullmatch(r"([A-Za-z_]\w*)=(.*)", words[0], re.DOTALL)):
        assigned[found[1]] = found[2]
        del words[0]
    return assigned, words


def _exists(path: str, folder: Path) -> bool:
    return os.path.lexists(folder / os.path.expanduser(path))  # noqa: PTH111 - Path's raises


def relative_paths(command: str, values: Sequence[str]) -> list[str]:
    paths = [path for value in values if _RELATIVE.fullmatch(path := value.rpartition("=")[2])]
    return [command, *paths] if re.match(r"[\w.-]+[/\\]", command) else paths


def network_variables() -> list[str]:
    return sorted(filter(_NETWORK.fullmatch, os.environ))


def inherited(server: Server, command: str, args: Sequence[str]) -> list[str]:
    """What it had from its client's environment and plainly needs: the way out, and what its line names."""
    if server.client in _SPARING_CLIENTS:
        return []
    names = network_variables()
    program = re.split(r"[/\\]", command)[-1].removesuffix(".exe").removesuffix(".cmd")
    if server.client == COMMAND_LINE:  # It had no client, so nothing that worked there can be lost.
        read = _LAUNCHERS.get(program)
        names = [name for name in names if read and re.fullmatch(f"{_PROXY}|{read}", name)]
    if program in ("docker", "podman"):
        names += [name for flag, name in pairwise(args) if flag in ("-e", "--env") and name.isidentifier()]
    if program in ("sh", "bash", "zsh", "dash"):
        names += re.findall(r"(?<![\w$])\$([A-Z][A-Z0-9_]+)\b", " ".join(args))
    return [name for name in names if name not in _BASIC and not OUR_VARIABLE.fullmatch(name)]


def differences(servers: Sequence[Server]) -> Iterator[str]:
    """What the servers may have had from their client that no file shows."""
    clients = {server.client for server in servers}
    local = {server.client for server in servers if "command" in as_object(server.entry)}
    generous = bool(local.difference(_SPARING_CLIENTS))
    lacking = [
        name
        for name in sorted(os.environ)
        if not OUR_VARIABLE.fullmatch(name)
        and (
            (_LOCALE.fullmatch(name) and local - {"claude-desktop"})
            or (generous and (_OFTEN_NEEDED.fullmatch(name) or names_a_secret(name)))
        )
        and not _NETWORK.fullmatch(name)
    ]
    if generous or lacking:
        yield (
            f"Local servers inherit less of the environment here: {', '.join(_BASIC)}, "
            "and the variables that you name in their `inherit_env`."
        )
    if lacking:
        yield f"  Set in this shell, and not passed unless named: {', '.join(lacking)}."
    if any(
        server.urls and not re.search(r"(?i)authorization|bearer", str(server.entry)) for server in servers
    ):
        yield "A sign-in made in the client does not carry over. Such a server needs `headers` or `oauth`."
    if clients & {"claude-code", "gemini"}:
        yield "A call may take 60 s here, less than in the client, unless its mount has a `timeout`."
    if clients & {"cursor", "vscode"}:
        yield "What you switched off in the editor's window is not in its files: disable it here too."
