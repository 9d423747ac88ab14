"""python -m kiln.chat, on a folder with a small decoder whose words are w3 to w49."""

import io
import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
import tokenizers
from decoders import WORDS, decoder, greedy_tokens, with_names
from graphs import data, op

from kiln.chat.__main__ import main
from kiln.chat._sampling import Sampler

SPECIAL = ["<unk>", "<turn>", "<end>"]
TURN, END = 1, 2
TEMPLATE = "{% for message in messages %}<turn> {{ message.content }} <end> {% endfor %}<turn>"


class Keyboard(io.StringIO):
    pass


def write_tokenizer(folder, words):
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({w: i for i, w in enumerate(words)}, "<unk>")
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.save(str(folder / "tokenizer.json"))


@pytest.fixture
def folder(tmp_path):
    onnx.save(decoder("group_query"), tmp_path / "model.onnx")
    write_tokenizer(tmp_path, SPECIAL + [f"w{i}" for i in range(len(SPECIAL), WORDS)])
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')
    (tmp_path / "chat_template.jinja").write_text(TEMPLATE)
    return tmp_path


@pytest.fixture
def chat(folder, monkeypatch, capsys):
    """Returns the lines of the replies, and those about their speed."""

    def run(*options, typed=""):
        monkeypatch.setattr(sys, "argv", ["chat", str(folder), "--max-tokens", "6", *options])
        monkeypatch.setattr(sys, "stdin", Keyboard(typed))
        main()
        return [text.splitlines() for text in capsys.readouterr()]

    return run


def reply_to(prompt):
    return [token for token in greedy_tokens("group_query", prompt, 6) if token >= len(SPECIAL)]


def tokens_in(line):
    return [int(word.removeprefix("w")) for word in line.split()]


def test_a_conversation_reads_each_token_once(chat):
    replies, speeds = chat("--system", "w9", typed="w5 w6\n\nw7\n")
    first = [TURN, 9, END, TURN, 5, 6, END, TURN]
    second = [*first, *reply_to(first), END, TURN, 7, END, TURN]
    assert list(map(tokens_in, replies)) == [reply_to(first), reply_to(second)]
    assert speeds[0].startswith("[read 8 tokens at ")
    # The reply's last token was never fed.
    assert speeds[1].startswith("[read 6 tokens at ")
    assert "a second; cut short" in speeds[1]


def test_as_a_command(folder):
    command = [sys.executable, "-m", "kiln.chat", folder, "--raw", "--prompt", "w5 w6", "--max-tokens", "6"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert tokens_in(result.stdout) == reply_to([5, 6])
    assert len(result.stderr.splitlines()) == 1


def test_a_stop_token_ends_the_reply(chat, folder):
    reply = reply_to([TURN, 5, END, TURN])
    (folder / "generation_config.json").write_text("\ufeff" + json.dumps({"eos_token_id": [reply[2]]}))
    [line], [speed] = chat("--prompt", "w5")
    assert tokens_in(line) == reply[: reply.index(reply[2])]
    assert "cut short" not in speed


def test_a_message_cannot_end_its_own_turn(chat, folder):
    """As plain text, the token is a word that the vocabulary lacks."""
    write_tokenizer(folder, ["<unk>"] + [f"w{i}" for i in range(1, WORDS - 2)])
    turn, end = WORDS - 2, WORDS - 1
    [line], _ = chat("--prompt", "w5 <end> w6")
    expected, spoofed = (
        greedy_tokens("group_query", [turn, 5, middle, 6, end, turn], 6) for middle in (0, end)
    )
    assert expected != spoofed
    assert tokens_in(line) == [token for token in expected if 0 < token < turn]


def test_a_message_that_is_not_text_ends_only_a_chat_that_nobody_types(chat, monkeypatch):
    with pytest.raises(SystemExit, match="the message is not UTF-8"):
        chat(typed="w5 \udcff\n")
    monkeypatch.setattr(Keyboard, "isatty", lambda _: True)
    replies, notes = chat(typed="w5 \udcff\nw6\n")
    assert notes[0] == "error: the message is not UTF-8"
    assert tokens_in(replies[0].replace(">", "")) == reply_to([TURN, 6, END, TURN])


def test_a_seed_repeats_a_reply(chat):
    replies = [chat("--prompt", "w5", "--temperature", "3", "--seed", seed)[0] for seed in "112"]
    assert replies[0] == replies[1] != replies[2]


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "shares"),
    [
        (0, 0, 1, [0, 1, 0, 0]),
        (1, 0, 1, [2, 4, 1, 3]),
        (0.5, 0, 1, [4, 16, 1, 9]),
        (1, 3, 1, [2, 4, 0, 3]),
        (1, 0, 0.6, [0, 4, 0, 3]),
        (1, 2, 0.5, [0, 1, 0, 0]),
        (1, 9, 0, [0, 1, 0, 0]),
    ],
)
def test_sampling(temperature, top_k, top_p, shares):
    sample = Sampler(temperature, top_k, top_p, np.random.default_rng(0))
    counts = np.bincount([sample(np.log([2, 4, 1, 3])) for _ in range(4000)], minlength=4)
    np.testing.assert_allclose(counts, 4000 * np.divide(shares, sum(shares)), rtol=0.2)


IDS = data(1, "new", dtype="int64", name="input_ids")


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.onnx", None, "has no .onnx file"),
        ("model.onnx", with_names({"scores": op.Neg(IDS)}), "takes 'input_ids' and gives 'logits'"),
        ("model.onnx", with_names({"logits": op.Neg(IDS)}), "takes no key-value cache"),
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("tokenizer.json", "{", "its tokenizer cannot be read"),
        ("chat_template.jinja", None, r"(?s)has no chat template.*--raw"),
        ("chat_template.jinja", "{{ raise_exception('no users') }}", "the chat template fails: no users"),
        ("chat_template.jinja", "{{ messages[0].content + 1 }}", "the chat template fails: can only"),
        ("genai_config.json", '{"model": null}', "'model' must be a JSON object"),
        ("generation_config.json", '{"top_k": 1e999}', "'top_k' must be a number"),
        ("generation_config.json", '{"eos_token_id": {}}', "must have the numbers of tokens"),
        ("config.json", "{", r"config\.json: this is not JSON"),
        ("config.json", '{"max_position_embeddings": 4}', "has 4 tokens, and the model takes only 4"),
        ("generation_config.json", '{"top_k": "many"}', "'top_k' must be a number"),
        ("genai_config.json", '{"model": {"decoder": {"filename": "gone.onnx"}}}', "has no gone.onnx"),
    ],
)
def test_a_folder_that_it_cannot_use(file, content, message, chat, folder):
    if content is None:
        (folder / file).unlink()
    else:
        (folder / file).write_bytes(
            content.encode() if isinstance(content, str) else content.SerializeToString()
        )
    with pytest.raises(SystemExit, match=message):
        chat("--prompt", "w5")
