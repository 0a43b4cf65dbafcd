"""Pydantic's errors as short sentences. They never repeat a value, which may be a secret."""

from collections.abc import Iterator, Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from regleta.errors import suggestion


def describe_problems(error: ValidationError, model: type[BaseModel]) -> list[tuple[str, str]]:
    """For each problem, the top-level key that it is under and a sentence about it."""
    # A misspelt key is often why another is missing, so it comes first.
    problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    return [
        (str(problem["loc"][0]) if problem["loc"] else "", _sentence(problem, model)) for problem in problems
    ]


def _sentence(problem: ErrorDetails, model: type[BaseModel]) -> str:
    path = [str(part) for part in problem["loc"] if part != "[key]"]
    where = ".".join(path)
    if problem["type"] == "extra_forbidden":
        return f"Unknown key {where!r}.{suggestion(path[-1], _known_keys(model, path[:-1]))}"
    if problem["type"] == "missing":
        return f"{where} is required."
    message = problem["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{where}: {message}." if where else f"{message}."


def _known_keys(model: type[BaseModel], path: Sequence[str]) -> list[str]:
    names_entry = False
    for part in path:
        if not names_entry and (field := model.model_fields.get(part)):
            model = next(_models_in(field.annotation), model)
            names_entry = getattr(field.annotation, "__origin__", None) in (dict, list)
        else:
            names_entry = False
    return [field.alias or name for name, field in model.model_fields.items()]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if arguments := get_args(annotation):
        for argument in arguments:
            yield from _models_in(argument)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
