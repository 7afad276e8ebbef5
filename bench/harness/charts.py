"""What the chart commands share: a style, reproducible SVG files, and errors for bad input."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

STYLE = {
    "axes.prop_cycle": matplotlib.cycler(color=["#d1491f", "#1f6fb5", "#2f8f4e", "#8250b5", "#9a7b12"]),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "grid.color": "#dddddd",
    "svg.fonttype": "none",  # text stays text, which keeps the files small
    "svg.hashsalt": "scoria",  # or the ids of elements would be random
    "text.parse_math": False,  # a contender's name may hold dollar signs
}


def new_figure(width: float, height: float) -> Figure:
    """The size is in inches."""
    matplotlib.rcParams.update(STYLE)
    return Figure(figsize=(width, height), layout="constrained")


def save_svg(figure: Figure, path: Path) -> None:
    figure.savefig(path, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))


@contextmanager
def exit_on_bad_files(program: str, source: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        sys.exit(f"{program}: {error}")
    except (ValueError, KeyError, TypeError):
        sys.exit(f"{program}: {source} is not a results file of run.py")
