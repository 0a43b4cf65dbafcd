"""Gateways with any number of mounts, tools and agents."""

import json
import random
from dataclasses import dataclass

from benchmarks import programs
from benchmarks.bench import Bench
from benchmarks.servers import Program
from benchmarks.tool_calls import Era, ToolCall


@dataclass(frozen=True)
class Crowd:
    mounts: int
    tools_per_mount: int
    agents: int

    @property
    def tools(self) -> int:
        return self.mounts * self.tools_per_mount

    def program(self, bench: Bench, more_agents: str = "") -> Program:
        mounts = "".join(
            f'[mounts.{mount_name(number)}]\nplugin = "crowd"\nsettings.tools = {self.tools_per_mount}\n'
            for number in range(self.mounts)
        )
        agents = "".join(
            agent_table(_agent_name(number), [mount_name(number % self.mounts), f"*_for_{number:04}"])
            for number in range(self.agents)
        )
        name = f"Tools: {self.tools:,}; mounts: {self.mounts:,}; agents: {self.agents:,}"
        program = programs.guarded_regleta(bench, f"plugins = []\n{mounts}{agents}{more_agents}", name)
        programs.install_plugin(program, "crowd")
        return program

    def calls(self, era: Era) -> list[ToolCall]:
        """One to each tool, shared out among the agents that may use its mount, in no order."""
        calls = []
        for number in range(self.tools):
            tool = f"{mount_name(number % self.mounts)}_repeat_{number // self.mounts}"
            agent = _agent_name(number % self.agents)
            calls.append(ToolCall(tool, {"text": "hi"}, f"{tool} to {agent}: hi", era, key_of(agent)))
        random.Random(0).shuffle(calls)
        return calls


def agent_table(name: str, allow: list[str]) -> str:
    """No two agents have the same policy."""
    return (
        f'[agents.{name}]\nkey = "{key_of(name)}"\nallow = {json.dumps(allow)}\n'
        f'deny = ["*_not_for_{name}"]\nrate = "100000000/hour"\n'
    )


def key_of(agent: str) -> str:
    return f"fictional-benchmark-key-of-{agent}"


def mount_name(number: int) -> str:
    return f"crowd{number:03}"


def _agent_name(number: int) -> str:
    return f"agent{number:04}"
