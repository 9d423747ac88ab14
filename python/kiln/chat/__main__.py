"""The command line of `python -m kiln.chat`."""

import argparse
import contextlib
import math
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy

from kiln._core import Error
from kiln.chat._decoder import Decoder
from kiln.chat._folder import Folder
from kiln.chat._sampling import Sampler

Number = TypeVar("Number", int, float)


def within(kind: Callable[[str], Number], least: float, most: float = math.inf) -> Callable[[str], Number]:
    def number(text: str) -> Number:
        if not least <= (value := kind(text)) <= most:
            raise argparse.ArgumentTypeError(f"{text} is outside the range {least} to {most}")
        return value

    return number


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m kiln.chat",
        description="Chats with a language model. Without --prompt, each line that you type is a message.",
        epilog="Sampling follows the folder's generation settings, unless an option says otherwise.",
    )
    add = parser.add_argument
    add("folder", type=Path, help="with an .onnx file, a tokenizer and a chat template")
    add("--prompt", metavar="TEXT", help="answer this one message, and end")
    add("--system", metavar="TEXT", help="the system's message, which opens the conversation")
    add("--raw", action="store_true", help="continue each text, with no chat template")
    add("--model", metavar="FILE", help="which of the folder's .onnx files to run")
    add("--temperature", type=within(float, 0, 100), metavar="T", help="0 always takes the likeliest token")
    add("--top-k", type=within(int, 0), metavar="K", help="draw from the K likeliest tokens; 0 is all")
    add("--top-p", type=within(float, 0, 1), metavar="P", help="draw from the likeliest that add up to P")
    add("--seed", type=within(int, 0), metavar="N", help="draw the same tokens each time")
    add("--max-tokens", type=within(int, 1), default=sys.maxsize, metavar="N", help="in one reply")
    add("--target", default="cpu", help="as for kiln compile")
    add("--precision", default="fp32", help="mixed halves the cache, and float32 weights")
    add("--threads", type=within(int, 0), default=0, metavar="N", help="by default, every core")
    arguments = parser.parse_args()
    if arguments.raw and arguments.system is not None:
        parser.error("--raw takes no --system")
    return arguments


def make_sampler(given: argparse.Namespace, folder: Folder) -> Sampler:
    asks_to_sample = any(option is not None for option in (given.top_k, given.top_p, given.seed))
    samples = folder.setting("do_sample", default=False) or asks_to_sample
    usual_temperature = max(folder.setting("temperature", default=1.0), 0) if samples else 0.0
    return Sampler(
        temperature=usual_temperature if given.temperature is None else given.temperature,
        top_k=max(int(folder.setting("top_k", default=0)), 0) if given.top_k is None else given.top_k,
        top_p=folder.setting("top_p", default=1.0) if given.top_p is None else given.top_p,
        random=numpy.random.default_rng(given.seed),
    )


def typed_lines() -> Iterator[str]:
    with contextlib.suppress(EOFError):
        while True:
            if line := input("> " if sys.stdin.isatty() else "").strip():
                yield line


def as_text(words: str) -> str:
    """Python keeps a byte that is not UTF-8 as a lone surrogate, which no tokenizer takes."""
    if re.search("[\ud800-\udfff]", words):
        raise Error("the message is not UTF-8")
    return words


def converse(given: argparse.Namespace) -> None:
    folder = Folder(given.folder)
    file = folder.model_file(given.model)
    # Transformers would advise installing PyTorch, which tokenizers do not need.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    try:
        from kiln.chat._chat import Chat
        from kiln.chat._text import Text
    except ModuleNotFoundError as lack:
        raise Error(
            f"a chat needs the package {lack.name}\n  hint: pip install 'kiln-compiler[chat]'"
        ) from lack

    text = Text(folder.path, needs_template=not given.raw)
    chat = Chat(
        text,
        Decoder(file, target=given.target, precision=given.precision, threads=given.threads),
        make_sampler(given, folder),
        folder.stop_tokens() | text.stop_tokens(),
        int(folder.setting("context_length", "max_position_embeddings", "n_positions", default=sys.maxsize)),
        given.max_tokens,
    )
    if given.system is not None:
        chat.messages.append({"role": "system", "content": as_text(given.system)})
    for words in typed_lines() if given.prompt is None else [given.prompt]:
        try:
            (chat.go_on_from if given.raw else chat.answer)(as_text(words))
        except Error as fault:
            if given.prompt is not None or not sys.stdin.isatty():
                raise
            # The conversation is as it was, and whoever is typing can try again.
            print(f"error: {fault}", file=sys.stderr)


def main() -> None:
    try:
        converse(parse_arguments())
    except (Error, OSError, UnicodeError) as fault:
        sys.exit(f"error: {fault}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
