"""Options that the benchmark's commands share."""

from argparse import ArgumentParser
from pathlib import Path

from .ggml_vulkan import cache_folder


def absolute(text: str) -> Path:
    return Path(text).absolute()


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def add_build_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--build", type=absolute, default=absolute(__file__).parents[2] / "build", metavar="DIR"
    )


def add_folder_options(parser: ArgumentParser) -> None:
    add_build_option(parser)
    parser.add_argument("--models", type=absolute, default=cache_folder() / "bench-models", metavar="DIR")
