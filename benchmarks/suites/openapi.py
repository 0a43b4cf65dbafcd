"""Loading an OpenAPI document of 1,000 operations."""

import json
import time
from statistics import median
from typing import Any

import yaml

from benchmarks import programs
from benchmarks.bench import Bench, BenchError
from benchmarks.report import Report, Target, spread
from benchmarks.servers import Program, serving
from benchmarks.tool_calls import ToolCall

CONFIG = """plugins = []
[mounts.api]
plugin = "openapi"
settings = {{ spec = "{file}", methods = ["GET", "POST", "PUT", "DELETE"] }}
"""
# Only a loaded spec can refuse this, and it needs no API.
PROBE = ToolCall("api_read_item0", {}, "is a required property")


def run(bench: Bench) -> Report:
    sizes: dict[Program, tuple[int, int]] = {}
    for name, resources, write in (
        ("5 operations, JSON", 1, _as_json),
        ("1,000 operations, JSON", 200, _as_json),
        ("1,000 operations, YAML", 200, yaml.safe_dump),
    ):
        file = f"spec.{name[-4:].lower()}"
        program = programs.regleta(bench, CONFIG.format(file=file), name)
        # Through JSON, so that YAML gets no aliases to shorten it.
        text = write(json.loads(_as_json(_spec(resources))))
        sizes[program] = resources * 5, (program.folder / file).write_text(text, encoding="utf-8")

    def measure(program: Program) -> tuple[float, float]:
        with serving(bench, program, PROBE, patient=True) as server:
            started = time.perf_counter()
            if len(server.tools()) != sizes[program][0]:
                raise BenchError(f"{program.name}: some operations were not listed.")
            return server.seconds_to_answer * 1000, (time.perf_counter() - started) * 1000

    measure(next(iter(sizes)))  # The first start compiles the bytecode.
    samples = bench.interleave(sizes, measure)
    starts = {program: [start for start, _ in taken] for program, taken in samples.items()}
    rows = [
        (each.name, f"{size / 1000:,.0f}", spread(starts[each]), spread([ms for _, ms in samples[each]]))
        for each, (_, size) in sizes.items()
    ]
    _, *large = sizes
    targets = [Target(f"{each.name}, s", median(starts[each]) / 1000, 3) for each in large]
    columns = ("Spec", "Size, kB", "Launch to first answer, ms", "First tools/list, ms")
    return Report("An OpenAPI document of 1,000 operations", columns, rows, targets)


def _as_json(spec: Any) -> str:
    return json.dumps(spec, indent=2)


def _ref(name: str) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{name}"}


def _record(name: str, size: int, **links: Any) -> dict[str, Any]:
    kinds: list[dict[str, Any]] = [
        {"type": "string", "maxLength": 200, "example": "Fictional"},
        {"type": "number", "minimum": 0, "exclusiveMinimum": True},
        {"type": "string", "format": "date-time", "nullable": True},
        {"type": "string", "enum": ["draft", "open", "closed"]},
    ]
    fields = {f"field{n}": kinds[n % 4] | {"description": f"Field {n} of the {name}."} for n in range(size)}
    properties = {"id": {"type": "string", "readOnly": True}, **fields, **links}
    return {"type": "object", "required": ["id", "field0"], "properties": properties}


def _operation(name: str, schema: Any, *parameters: Any, writes: bool = False) -> dict[str, Any]:
    content = {"content": {"application/json": {"schema": schema}}}
    failure = {"$ref": "#/components/responses/Problem"}
    return {
        "operationId": name,
        "summary": name.replace("_", " ").capitalize(),
        "description": "Needs a key with access to the account. Changes show in lists within a minute.",
        "parameters": parameters,
        "responses": {"200": {"description": "Done.", **content}, "400": failure, "404": failure},
        **({"requestBody": {"required": True, **content}} if writes else {}),
    }


def _spec(resources: int) -> dict[str, Any]:
    schemas = {
        "Address": _record("address", 6),
        "Person": _record("person", 8, address=_ref("Address"), manager=_ref("Person"), team=_ref("Team")),
        "Team": _record("team", 4, members={"type": "array", "items": _ref("Person")}),
        "Filter": _record("filter", 2, any={"type": "array", "items": _ref("Filter")}),
    }
    limit = {"name": "limit", "in": "query", "schema": {"type": "integer", "maximum": 100}}
    where = {"name": "filter", "in": "query", "style": "deepObject", "schema": _ref("Filter")}
    key = {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}
    paths: dict[str, Any] = {}
    for n in range(resources):
        item = _ref(f"Item{n}")
        schemas[f"Item{n}"] = _record(
            "item", 12, owner=_ref("Person"), parent=item, kin=_ref(f"Item{n // 10}")
        )
        paths[f"/items{n}"] = {
            "get": _operation(f"list_item{n}", {"type": "array", "items": item}, limit, where),
            "post": _operation(f"create_item{n}", item, writes=True),
        }
        paths[f"/items{n}/{{id}}"] = {
            "get": _operation(f"read_item{n}", item, key),
            "put": _operation(f"replace_item{n}", item, key, writes=True),
            "delete": _operation(f"delete_item{n}", item, key),
        }
    return {
        "openapi": "3.0.3",
        "info": {"title": "A fictional API", "version": "1"},
        "servers": [{"url": "http://127.0.0.1"}],
        "paths": paths,
        "components": {"schemas": schemas, "responses": {"Problem": {"description": "Refused."}}},
    }
