"""Any MCP server's tools as strict function tools, for OpenAI's Responses and Chat Completions APIs."""

from regleta.openai.client import FunctionTools
from regleta.openai.toolbox import TooManyTools

__all__ = ["FunctionTools", "TooManyTools"]
