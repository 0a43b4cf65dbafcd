"""Serves `discovery = "code"`: a model's Python script calls several tools, and only its result comes back.

`tool` is the gateway's side, `script` one run in a pydantic-monty worker, and `values` what may leave it.
"""

from dataclasses import dataclass

from regleta.errors import require_extra


@dataclass(frozen=True, slots=True)
class Limits:
    code_characters: int = 100_000
    cpu_seconds: float = 5
    wall_seconds: float = 120
    """Twice a mount's default timeout, so that a script can catch that."""
    memory_bytes: int = 256 * 2**20
    recursion: int = 500
    calls: int = 1000
    calls_at_once: int = 16
    output_bytes: int = 1_000_000
    result_bytes: int = 1_000_000
    """More than a model can read. Every other call waits while an answer is checked and sent."""
    argument_bytes: int = 4_000_000
    scripts_at_once: int = 16
    scripts_per_caller: int = 4
    waiting_per_caller: int = 256


def check_installed() -> None:
    require_extra("code", 'discovery = "code"', "pydantic_monty")
