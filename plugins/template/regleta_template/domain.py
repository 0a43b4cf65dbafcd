"""Entities and rules. This layer imports only the standard library."""

import operator
import sys
from dataclasses import dataclass
from datetime import datetime, timedelta
from fractions import Fraction
from typing import Literal

Number = int | float
Operation = Literal["add", "subtract", "multiply", "divide"]

_OPERATORS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
}


class CalculationError(ValueError):
    """The calculation has no answer."""


def calculate(operation: Operation, a: Number, b: Number) -> Number:
    if not all(abs(operand) <= sys.float_info.max for operand in (a, b)):
        raise CalculationError("Both numbers must be finite and smaller than 1.8e308.")
    if operation == "divide" and b == 0:
        raise CalculationError("Division by zero is not allowed.")
    # Fractions of the digits as written make 0.1 + 0.2 exactly 0.3.
    exact: Fraction = _OPERATORS[operation](Fraction(str(a)), Fraction(str(b)))
    if abs(exact) > sys.float_info.max:
        raise CalculationError("The result is too large for a JSON number.")
    return exact.numerator if exact.denominator == 1 else float(exact)


@dataclass(frozen=True)
class Health:
    failed_mounts: int
    uptime: timedelta
    version: str
    checked_at: datetime

    @property
    def status(self) -> Literal["healthy", "degraded"]:
        return "degraded" if self.failed_mounts else "healthy"
