"""Why a token admits nobody. They are apart from the checks, so that a gateway with no issuer loads none."""

from regleta.errors import RegletaError


class TokenRefused(RegletaError):
    """Its message is for the caller, and never holds the token."""


class InvalidToken(TokenRefused):
    """Another token may do."""


class UnknownAgent(TokenRefused):
    """The token is good, so a new one would be refused too."""


class CannotCheck(TokenRefused):
    """The same key or token may do later."""


class IssuerUnavailable(CannotCheck):
    """The issuer's keys cannot be fetched."""
