"""Files of published models."""

from pathlib import Path


def download(repository, *files):
    """Returns the path of the last."""
    from huggingface_hub import hf_hub_download

    return Path([hf_hub_download(repository, file) for file in files][-1])
