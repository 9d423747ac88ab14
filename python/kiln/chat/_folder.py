"""What the files of a model's folder say, whether Optimum or ONNX Runtime GenAI's builder wrote them."""

import json
import math
from pathlib import Path
from typing import Any

from kiln._core import Error

USUAL_MODELS = (
    "model.onnx",
    "decoder_model_merged.onnx",
    "onnx/model.onnx",
    "onnx/decoder_model_merged.onnx",
)


class Folder:
    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise Error(
                f"{path}: there is no such folder\n  hint: download the model first, as with 'hf download'"
            )
        self.path = path
        genai = self._read("genai_config.json")
        self._decoder = self._part(self._part(genai, "model"), "decoder")
        # The first that has a setting decides it.
        self._settings: list[dict[str, Any]] = [
            self._read("generation_config.json"),
            self._part(genai, "search"),
            self._part(genai, "model"),
            self._read("config.json"),
        ]

    def _read(self, name: str) -> dict[str, Any]:
        file = self.path / name
        try:
            content = json.loads(file.read_bytes()) if file.exists() else {}
        except ValueError as fault:
            raise Error(f"{file}: this is not JSON: {fault}") from fault
        if not isinstance(content, dict):
            raise Error(f"{file}: this is not a JSON object")
        return content

    def _part(self, settings: dict[str, Any], name: str) -> dict[str, Any]:
        if not isinstance(part := settings.get(name, {}), dict):
            raise Error(f"{self.path}: the setting '{name}' must be a JSON object, but is {part!r}")
        return part

    def _values(self, *names: str) -> list[Any]:
        return [part[name] for part in self._settings for name in names if part.get(name) is not None]

    def setting(self, *names: str, default: float) -> float:
        value = next(iter(self._values(*names)), default)
        if not isinstance(value, int | float) or not math.isfinite(value):
            raise Error(f"{self.path}: the setting '{names[0]}' must be a number, but is {value!r}")
        return value

    def stop_tokens(self) -> set[int]:
        lists = [ids if isinstance(ids, list) else [ids] for ids in self._values("eos_token_id")]
        tokens = [token for ids in lists for token in ids]
        if not all(isinstance(token, int) for token in tokens):
            raise Error(f"{self.path}: the setting 'eos_token_id' must have the numbers of tokens")
        return set(tokens)

    def model_file(self, chosen: str | None) -> Path:
        present = sorted(file for pattern in ("*.onnx", "onnx/*.onnx") for file in self.path.glob(pattern))
        named = chosen or self._decoder.get("filename")
        for name in [named, f"onnx/{named}"] if named else USUAL_MODELS:
            if (file := self.path / str(name)).is_file():
                return file
        if len(present) == 1 and not named:
            return present[0]
        if not present:
            raise Error(
                f"{self.path}: the folder has no .onnx file\n"
                "  hint: export one with Optimum, or with ONNX Runtime GenAI's model builder"
            )
        choices = ", ".join(str(file.relative_to(self.path)) for file in present)
        raise Error(
            f"{self.path}: the folder has no {named or USUAL_MODELS[0]}\n"
            f"  hint: choose with --model: {choices}"
        )
