"""Any MCP server's tools as strict function tools, for OpenAI's Responses and Chat Completions APIs.

A tool's schema is unfolded into cases, read into forms and written as a strict schema. A model's arguments
are restored through the same forms, and validated against the original.
"""

from regleta.openai.client import FunctionTools
from regleta.openai.toolbox import TooManyTools

__all__ = ["FunctionTools", "TooManyTools"]
