"""The benchmark's groups of models, and the choice of models on a command line."""

import argparse

import models

GROUPS = {"common": models.MODELS, "families": models.OTHER_FAMILIES, "workloads": models.OTHER_WORKLOADS}


def add_names(parser: argparse.ArgumentParser, default: list[str]) -> None:
    def checked(name: str) -> str:
        if name not in GROUPS and name not in models.ALL:
            raise argparse.ArgumentTypeError(f"there is no model or group '{name}'")
        return name

    choices = f"groups ({', '.join(GROUPS)}) or models ({', '.join(models.ALL)})"
    parser.add_argument(
        "names", nargs="*", type=checked, default=default, help=f"{choices}; by default {' '.join(default)}"
    )


def group_of(model: str) -> str:
    return next(group for group, members in GROUPS.items() if model in members)


def expanded(names: list[str]) -> list[str]:
    return list(dict.fromkeys(model for name in names for model in GROUPS.get(name, [name])))
