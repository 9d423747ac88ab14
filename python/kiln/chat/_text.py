"""From messages to tokens, and back."""

import re
import uuid
from collections.abc import Callable
from pathlib import Path

import jinja2  # noqa: F401 (Transformers would miss it only when the model has been compiled.)
import transformers
from tokenizers.decoders import DecodeStream

from kiln._core import Error

Message = dict[str, str]


class Text:
    def __init__(self, folder: Path, needs_template: bool) -> None:
        if not any((folder / name).is_file() for name in ("tokenizer.json", "tokenizer.model", "vocab.json")):
            raise Error(f"{folder}: the folder has no tokenizer.json")
        try:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                folder, local_files_only=True, trust_remote_code=False
            )
        # The Rust library raises a bare Exception.
        except Exception as fault:
            raise Error(f"{folder}: its tokenizer cannot be read: {fault}") from fault
        if needs_template and not self._tokenizer.chat_template:
            raise Error(
                f"{folder}: it has no chat template, in chat_template.jinja or tokenizer_config.json\n"
                "  hint: a model that was not trained to chat continues a text with --raw"
            )
        added = self._tokenizer.added_tokens_decoder.values()
        self._special = sorted((token.content for token in added if token.special), key=len, reverse=True)

    def stop_tokens(self) -> set[int]:
        return {self._tokenizer.eos_token_id} - {None}

    def encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, split_special_tokens=True))

    def encode_chat(self, messages: list[Message]) -> list[int]:
        """A message that spells out a special token, such as the end of a turn, must not act as one. So such
        text is fenced with a random mark, and encoded as ordinary letters."""
        mark = uuid.uuid4().hex
        special = re.compile("|".join(map(re.escape, self._special)) or "(?!)")
        marked = [
            message | {"content": special.sub(lambda found: mark + found[0] + mark, message["content"])}
            for message in messages
        ]
        try:
            text = self._tokenizer.apply_chat_template(marked, tokenize=False, add_generation_prompt=True)
        # A template is a program, and may raise anything.
        except Exception as fault:
            raise Error(f"the chat template fails: {fault}") from fault
        tokens: list[int] = []
        for number, part in enumerate(text.split(mark)):
            tokens += self._tokenizer.encode(
                part, add_special_tokens=False, split_special_tokens=number % 2 == 1
            )
        return tokens

    def decoder(self, context: list[int]) -> Callable[[int], str]:
        """Gives the text that each token adds to `context`. A character may take several tokens."""
        stream = DecodeStream(context, skip_special_tokens=True)
        return lambda token: stream.step(self._tokenizer.backend_tokenizer, token) or ""
