"""The turns of a conversation."""

import re
import sys
import time

from kiln._core import Error
from kiln.chat._decoder import Decoder
from kiln.chat._sampling import Sampler
from kiln.chat._text import Message, Text

# What a model writes must not drive the terminal.
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Chat:
    def __init__(
        self,
        text: Text,
        decoder: Decoder,
        sampler: Sampler,
        stop_tokens: set[int],
        context: int,
        longest_reply: int,
    ) -> None:
        self._text, self._decoder, self._sampler = text, decoder, sampler
        self._stop_tokens, self._context, self._longest_reply = stop_tokens, context, longest_reply
        self.messages: list[Message] = []

    def answer(self, words: str) -> None:
        asked = [*self.messages, {"role": "user", "content": words}]
        reply = self._generate(self._text.encode_chat(asked))
        self.messages = [*asked, {"role": "assistant", "content": reply}]

    def go_on_from(self, words: str) -> None:
        self._generate(self._text.encode(words))

    def _generate(self, prompt: list[int]) -> str:
        """Prints the reply as it comes, and then the speed. Ctrl-C cuts the reply short."""
        room = min(self._longest_reply, self._context - len(prompt))
        if not prompt:
            raise Error("the prompt is empty")
        if room <= 0:
            raise Error(
                f"the conversation has {len(prompt)} tokens, and the model takes only {self._context}"
            )

        decode, pieces, ending = self._text.decoder(prompt), [], "cut short by the limit on tokens"
        unread = self._decoder.rewind_for(prompt)
        times = [time.perf_counter()]
        try:
            tokens = unread
            for _ in range(room):
                tokens = [self._sampler(self._decoder.read(tokens))]
                times.append(time.perf_counter())
                if tokens[0] in self._stop_tokens:
                    ending = ""
                    break
                pieces.append(decode(tokens[0]))
                print(CONTROL_CHARACTERS.sub("", pieces[-1]), end="", flush=True)
        except KeyboardInterrupt:
            # The stream may have taken a step that was never noted.
            self._decoder.forget()
            ending = "interrupted"
        print(flush=True)

        facts = []
        if len(times) > 1:
            facts.append(f"read {len(unread)} tokens at {len(unread) / (times[1] - times[0]):.0f} a second")
        if len(times) > 2:
            facts.append(f"wrote {len(pieces)} at {len(times[2:]) / (times[-1] - times[1]):.1f} a second")
        print(f"[{'; '.join(filter(None, [*facts, ending]))}]", file=sys.stderr)
        return "".join(pieces)
