"""The search's filters as arguments, which every tool that counts people takes too."""

from typing import Annotated, Any

from pydantic import Field
from typing_extensions import TypedDict

from regleta_personnel.application.access import Access
from regleta_personnel.application.queries import checked
from regleta_personnel.domain.search import Filters
from regleta_personnel.server.schemas import Day, Query, Text


class FilterArguments(TypedDict, total=False):
    """A handler takes `**filters: Unpack[FilterArguments]`, and its tool lists each as an argument."""

    query: Query
    department: Annotated[Text | None, Field(description="Whole name")]
    title: Annotated[Text | None, Field(description="Whole words")]
    location: Annotated[Text | None, Field(description="Whole words")]
    manager_id: Annotated[Text | None, Field(description="Their direct reports")]
    hired_from: Day | None
    hired_to: Annotated[Day | None, Field(description="Inclusive")]
    left_from: Day | None
    left_to: Annotated[Day | None, Field(description="Inclusive")]
    hired_month: Annotated[int | None, Field(ge=1, le=12, description="Of any year, for anniversaries")]


def filters_of(access: Access, arguments: FilterArguments) -> Filters:
    """Checked, and with the caller's scope. Models send a blank for an argument that they do not mean."""
    given: dict[str, Any] = {
        name: value.strip() if isinstance(value, str) else value for name, value in arguments.items()
    }
    meant = {name: value for name, value in given.items() if value}
    return checked(Filters(today=access.today, sensitive=access.has_sensitive_scope, **meant))
