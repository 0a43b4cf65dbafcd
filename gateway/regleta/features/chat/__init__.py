"""`regleta chat`: a model answers questions with the gateway's tools."""

import sys
from enum import StrEnum
from importlib.util import find_spec
from typing import Annotated

import typer

from regleta.cli import options
from regleta.cli.local import run_call
from regleta.errors import RegletaError


class Api(StrEnum):
    RESPONSES = "responses"
    CHAT = "chat"


def chat(
    question: Annotated[
        str | None, typer.Argument(help="Default: what is piped in, or a conversation at the terminal.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="The model to ask. Default: OPENAI_MODEL.")] = None,
    api: Annotated[Api, typer.Option(help="The Responses API, or Chat Completions.")] = Api.RESPONSES,
    max_steps: Annotated[int, typer.Option(min=1, help="The most requests to the model per question.")] = 20,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Run tools that are not marked read-only without asking.")
    ] = False,
    agent: options.AsAgent = None,
    url: options.Url = None,
    key: options.Key = None,
    config: options.Config = None,
) -> None:
    """Ask a model that can use the tools. Reads OPENAI_API_KEY and OPENAI_BASE_URL."""
    if not find_spec("openai"):
        raise RegletaError("`regleta chat` needs the openai package. Run `pip install openai`.")
    from regleta.cli.connection import Target, connect
    from regleta.features.chat.conversation import Conversation, Terminal, piped_question, typed_questions
    from regleta.features.chat.model import CompletionsApi, Endpoint, ResponsesApi
    from regleta.settings import load_settings

    endpoint = Endpoint(load_settings(config).variables, model)
    if question is None and not sys.stdin.isatty():
        question = piped_question()
    if question is not None and not question.strip():
        raise RegletaError("The question is empty.")
    # Taken now, because stdout leads to stderr while plugins run.
    terminal = Terminal(sys.stdout)
    model_api = ResponsesApi(endpoint) if api is Api.RESPONSES else CompletionsApi(endpoint)

    async def talk() -> None:
        async with endpoint.client, connect(Target(config, agent, url, key)) as client:
            conversation = Conversation(client, model_api, terminal, max_steps, yes=yes)
            if question is not None:
                await conversation.ask(question)
                return
            terminal.note(f"Talking to {endpoint.model}. Ctrl-C leaves.")
            async for typed in typed_questions():
                try:
                    await conversation.ask(typed)
                except RegletaError as error:
                    terminal.note(f"Error: {error}")

    try:
        run_call(talk())
    except* BrokenPipeError:
        raise typer.Exit(1) from None
