"""The types of the tools' arguments."""

from datetime import date
from typing import Annotated, Any

from pydantic import BeforeValidator, Field


def _refuse_numbers(value: Any) -> Any:
    # Pydantic would read 0 or "86400" as seconds since 1970.
    if not isinstance(value, str) or "-" not in value[1:]:
        raise ValueError("write a date like 2024-12-31")
    return value


# Models often send an id, or a department's code, as a number.
Text = Annotated[str, Field(max_length=200, coerce_numbers_to_str=True)]
Id = Annotated[Text, Field(description="The employee's id")]
Day = Annotated[date, BeforeValidator(_refuse_numbers)]
