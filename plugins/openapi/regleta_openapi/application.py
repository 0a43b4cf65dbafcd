"""Reading a spec into the operations that a mount serves."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple, Protocol

from regleta_openapi.domain.entries import Entry, read_operation, tool_names, upgrade_entry, upgrade_root
from regleta_openapi.domain.http import Origin, SpecError, checked_base, first_server, origin_of, origin_text
from regleta_openapi.domain.operations import Operation
from regleta_openapi.domain.references import Node, References
from regleta_openapi.domain.schemas import Schemas
from regleta_openapi.domain.security import Configured, Security

_METHODS = ("get", "head", "options", "post", "put", "patch", "delete")


class Source(Protocol):
    def root(self) -> Node: ...

    def load(self, url: str) -> Node: ...


class Selection(NamedTuple):
    methods: Collection[str]
    include: Sequence[str]


@dataclass
class Api:
    origin: Origin | None = None
    """The only one that gets the configured headers and credentials."""
    operations: list[Operation] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def read_api(
    source: Source,
    selection: Selection,
    base_url: str | None,
    headers: Collection[str],
    credentials: Configured,
) -> Api:
    """`headers` names those that the settings give."""
    base_url = base_url and checked_base(base_url)
    root = _read_root(source)
    api, references = Api(), References(source.load)
    schemas = Schemas(references, root)
    entries = list(_entries(root, references, api))
    address = _address(root, base_url)
    schemes = root.inner(
        (root.value.get("components") or {}).get("securitySchemes") or {} if credentials else {}
    )
    security = Security(credentials, schemes, references, address)
    supplied = [
        *(("header", name) for name in headers),
        *((it.location, it.name) for it in security.credentials),
    ]
    matched: dict[str, set[str]] = {glob: set() for glob in selection.include}
    for name, entry in zip(tool_names(entries), entries, strict=True):
        with _skipping(f"{entry.method} {entry.path}", api):
            globs = _matching(name, entry, selection.include)
            for glob in globs:
                matched[glob].add(entry.method)
            if globs and entry.method in selection.methods:
                server = base_url or _server(entry, root)
                chosen = (
                    security.choose(entry.source.get("security", root.value.get("security")))
                    if credentials
                    else ()
                )
                upgraded = upgrade_entry(entry, root, references) if schemas.version == "2.0" else entry
                api.operations.append(read_operation(name, upgraded, server, schemas, supplied, chosen))
        api.skipped.extend(
            f"`{constraint}` in {entry.method} {entry.path}: It is not a number that this constraint takes."
            for constraint in dict.fromkeys(schemas.dropped)
        )
        schemas.dropped.clear()
    api.skipped.extend(_unused_globs(matched, selection.methods))
    if not api.operations:
        raise SpecError(f"The spec gives no tools. {' '.join(api.skipped[:3]) or '`include` is empty.'}")
    api.origin = origin_of(address or api.operations[0].server)
    if (headers or credentials) and not base_url and (home := origin_of(root.document)):
        _check_fetched_servers(api, home)
    return api


def _server(entry: Entry, root: Node) -> str:
    servers = entry.source.get("servers") or entry.item.value.get("servers") or root.value.get("servers")
    return first_server(servers, root.document)


def _address(root: Node, base_url: str | None) -> str:
    """The API's, or nothing if only its operations have servers."""
    with suppress(SpecError, AttributeError, LookupError, TypeError, ValueError):
        return base_url or first_server(root.value.get("servers"), root.document)
    return ""


def _check_fetched_servers(api: Api, home: Origin) -> None:
    """Whoever serves a spec can change it at any time, so it cannot send credentials to another origin."""
    origins = {"the API": api.origin} | {it.name: origin_of(it.server) for it in api.operations}
    for what, origin in origins.items():
        if origin and origin != home:
            raise SpecError(
                f"The spec was fetched from {origin_text(home)}, but puts {what} at {origin_text(origin)}, "
                "and a fetched spec cannot choose where credentials go. "
                "Set base_url to the API's address, with its path, to send them there."
            )


def _read_root(source: Source) -> Node:
    root = source.root()
    spec = root.value
    if not isinstance(spec, dict) or not spec.keys() & {"openapi", "swagger"}:
        raise SpecError("The spec is not an OpenAPI document: it has no `openapi` field.")
    version = str(spec.get("openapi", spec.get("swagger")))
    if version.split(".")[:2] not in ([["3", "0"], ["3", "1"]] if "openapi" in spec else [["2", "0"], ["2"]]):
        raise SpecError(
            f"The spec's version is {version}. OpenAPI 3.0 and 3.1 and Swagger 2.0 are supported."
        )
    if not isinstance(spec.get("paths"), dict):
        raise SpecError("The spec has no `paths`.")
    try:
        return root if "openapi" in spec else upgrade_root(root)
    except (AttributeError, TypeError):
        raise SpecError("The spec's `basePath`, `schemes` or `securityDefinitions` is not valid.") from None


@contextmanager
def _skipping(what: str, api: Api) -> Iterator[None]:
    try:
        yield
    except SpecError as error:
        api.skipped.append(f"{what}: {error}")
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        # A spec can be misshapen anywhere, and validating all of it first takes longer than reading it.
        api.skipped.append(f"{what}: It is not valid OpenAPI ({type(error).__name__}: {error}).")


def _entries(root: Node, references: References, api: Api) -> Iterator[Entry]:
    for path, value in root.value["paths"].items():
        if not path.startswith("x-"):
            with _skipping(path, api):
                item = references.merge(root.inner(value))
                for method in filter(item.value.__contains__, _METHODS):
                    with _skipping(f"{method.upper()} {path}", api):
                        source, document = references.merge(item.inner(item.value[method]))
                        yield Entry(method.upper(), path, item, {**source}, document)


def _matching(name: str, entry: Entry, globs: Sequence[str]) -> list[str]:
    labels = [name, entry.operation_id, entry.path, *(f"tag:{tag}" for tag in entry.source.get("tags") or ())]
    return [glob for glob in globs if any(fnmatchcase(label, glob) for label in labels)]


def _unused_globs(matched: dict[str, set[str]], allowed: Collection[str]) -> Iterator[str]:
    """`matched` has the methods of the operations that each glob matches."""
    for glob, methods in matched.items():
        if not methods:
            yield f"{glob!r} in `include`: It matches no operationId, path or tag."
        elif methods.isdisjoint(allowed):
            yield f"{glob!r} in `include`: It needs {' or '.join(sorted(methods))} in `methods`."
