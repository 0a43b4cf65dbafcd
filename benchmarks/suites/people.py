"""What a call costs when 5,000 people in groups are signed in and all of them call, beside a keyed one."""

from collections.abc import Iterable
from dataclasses import replace
from statistics import median

from benchmarks import programs
from benchmarks.bench import Bench
from benchmarks.load import loads_in_turns
from benchmarks.report import Report, Table, Target, spread
from benchmarks.servers import LOOPBACK, free_port, serving
from benchmarks.signing_in import Claims, scripted_provider, sign_in, stored_like
from benchmarks.tool_calls import ToolCall, greet
from benchmarks.usage import cpu_seconds, megabytes

PEOPLE = 5000
TEAMS = 50
SITES = 7
WHOLE_SIGN_INS = 200

_KEYS = [f"the-key-of-bot-{number:03}" for number in range(TEAMS * SITES)]
_KEYED, _SIGNED_IN = "One key", f"{PEOPLE:,} people, signed in"
_ALL_KEYS = f"{len(_KEYS)} keys, one for each set of grants"
_PLUGIN = 'plugins = ["template"]\n'


def run(bench: Bench) -> Report:
    people = list(map(_person, range(PEOPLE)))
    with scripted_provider() as provider, serving(bench, programs.regleta(bench, _PLUGIN), greet()) as behind:
        port = free_port()
        url = f"http://{LOOPBACK}:{port}"
        program = programs.guarded_regleta(bench, _config(url, behind.url) + provider.table)
        with serving(bench, program, _calls(_KEYS, "own_")[0], patient=True, port=port) as gateway:
            empty, cpu_before = megabytes(gateway.process), cpu_seconds(gateway.process)
            tokens = sign_in(url, provider, people[:WHOLE_SIGN_INS])
            signing_in = (cpu_seconds(gateway.process) - cpu_before) * 1000 / WHOLE_SIGN_INS
            tokens += stored_like(tokens[0], program.folder / ".regleta", people[WHOLE_SIGN_INS:])
            cases = {
                _KEYED: _calls(_KEYS[:1]),
                "One person, signed in": _calls(tokens[:1]),
                _ALL_KEYS: _calls(_KEYS),
                _SIGNED_IN: _calls(tokens),
                f"{PEOPLE:,} people, with the issuer's JWTs": _calls(map(provider.token, people)),
                "Signed in, to an HTTP server": _calls(tokens, "plain_"),
                "The same, with `forward_identity`": _calls(tokens, "own_"),
            }
            loads = loads_in_turns(bench, {name: (gateway, calls) for name, calls in cases.items()})
            full = megabytes(gateway.process)

    cpu = {name: [load.cpu_microseconds_per_call for load in taken] for name, taken in loads.items()}
    multiples = {name: median(taken) / median(cpu[_KEYED]) for name, taken in cpu.items()}
    rows = [(name, spread(taken), f"{multiples[name]:.2f}") for name, taken in cpu.items()]
    costs = [
        ("CPU for a whole sign-in, ms", f"{signing_in:.1f}"),
        ("Memory before anyone signs in, MB", f"{empty:.0f}"),
        ("Memory once all have called, in every way above, MB", f"{full:.0f}"),
    ]
    targets = [
        Target(f"{_SIGNED_IN}: CPU, as a multiple of {whose}", multiples[_SIGNED_IN] / multiples[keyed], 1.1)
        for whose, keyed in (("one key's", _KEYED), ("keys' with the same grants", _ALL_KEYS))
    ]
    columns = ("Callers", "CPU for a call, µs", "As a multiple")
    return Report("People", columns, rows, targets, [Table(("The gateway's", "Measured"), costs)])


def _person(number: int) -> Claims:
    groups = [f"team{number % TEAMS}", f"site{number % SITES}", "unknown-to-the-config"]
    return {"sub": f"u{number}", "email": f"p{number}@example.com", "email_verified": True, "groups": groups}


def _config(url: str, server: str) -> str:
    """No two groups have equal grants, so that people share a view only if they share both groups."""
    lines = [f'public_url = "{url}"']
    lines += (
        f'agents.bot{it} = {{ key = "{key}", groups = ["team{it % TEAMS}", "site{it % SITES}"] }}'
        for it, key in enumerate(_KEYS)
    )
    lines += [
        f'mounts.plain.url = "{server}"',
        f'mounts.own = {{ url = "{server}", forward_identity = true }}',
    ]
    lines += (f'groups.team{it}.allow = ["*_greet", "*_team{it}"]' for it in range(TEAMS))
    lines += (f'groups.site{it}.allow = ["*_site{it}"]' for it in range(SITES))
    return _PLUGIN + "".join(f"{line}\n" for line in lines)


def _calls(tokens: Iterable[str], prefix: str = "") -> list[ToolCall]:
    call = greet()
    return [replace(call, tool=prefix + call.tool, key=token) for token in tokens]
