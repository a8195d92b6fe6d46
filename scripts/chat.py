"""A chat with Claude that is stored, resumable and never outgrows its window. Type /compact to summarise it."""

import sys
from typing import Any

import anthropic
import click

from store import Conversation, Policy, Prompt, Store, StoreError
from store.summarizers import AnthropicSummarizer


def show(text: str) -> None:
    """A model's words must not drive the terminal."""
    print("".join(c if c.isprintable() or c in "\n\t" else " " for c in text), end="", flush=True)


def respond(chat: Conversation, client: anthropic.Anthropic, model: str, line: str) -> None:
    def send(prompt: Prompt) -> Any:
        with client.messages.stream(**prompt, model=model, max_tokens=chat.policy().max_output) as stream:
            for text in stream.text_stream:
                show(text)
            return stream.get_final_message()

    command, _, instructions = line.partition(" ")
    if command == "/compact":
        event = chat.compact(instructions or None) if chat.head() else None
        show(f"Compacted to {chat.prompt().tokens:,} tokens." if event else "Nothing to compact.")
    else:
        chat.append({"role": "user", "content": line})
        chat.step(send)
    print()


@click.command(help=__doc__)
@click.argument("conversation", default="chat")
@click.option("--db", help="A database URL or path.")
@click.option("--model", default="claude-haiku-5-5", show_default=True)
def main(conversation: str, db: str | None, model: str) -> None:
    try:
        with anthropic.Anthropic() as client, Store(db) as store:
            policy = Policy.for_model(client, model, summarizer=AnthropicSummarizer(client=client), cache=True)
            chat = store.user("local").conversation(conversation, "anthropic", policy)
            while True:
                try:
                    if line := input("> " if sys.stdin.isatty() else "").strip():
                        respond(chat, client, model, line)
                except EOFError:
                    return
                except (StoreError, anthropic.APIError) as error:
                    print(error, file=sys.stderr)
    except StoreError as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
