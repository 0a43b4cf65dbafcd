"""Takes the fields that a source lacks out of a tool's signature, from which the SDK makes its schema."""

import inspect
from collections.abc import Awaitable, Callable, Container
from functools import reduce, wraps
from operator import or_
from types import UnionType
from typing import Any, Literal, get_args, get_origin

Handler = Callable[..., Awaitable[Any]]


def without(handler: Handler, fields: Container[str]) -> Handler:
    @wraps(handler)
    async def narrowed(**given: Any) -> Any:
        return await handler(**given)

    signature = inspect.signature(handler)
    kept = [
        parameter.replace(annotation=_without_choices(parameter.annotation, fields))
        for parameter in signature.parameters.values()
        if parameter.name not in fields
    ]
    narrowed.__signature__ = signature.replace(parameters=kept)  # type: ignore[attr-defined]
    return narrowed


def _without_choices(annotation: Any, fields: Container[str]) -> Any:
    """Fields are also named among the choices of `sort` and `clear`."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return origin[tuple(choice for choice in parts if choice.lstrip("-") not in fields)]
    narrowed = tuple(_without_choices(part, fields) for part in parts)
    if narrowed == parts:
        return annotation
    return reduce(or_, narrowed) if origin is UnionType else origin[narrowed]
