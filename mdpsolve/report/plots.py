"""Saving a figure. matplotlib is imported only when there is one to draw."""

import os
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TypeAlias

from mdpsolve.report.text import plain
from mdpsolve.support.errors import InputError
from mdpsolve.support.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# What a report draws on, named without importing matplotlib.
Canvas: TypeAlias = "Figure"
Drawing = Callable[[Canvas], None]

# Without a date in it, the same result makes the same file.
_METADATA: dict[str, dict[str, Any]] = {
    "png": {},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}
_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.hashsalt": "mdpsolve",
    "text.usetex": False,
}
# About what fits across a figure.
_LONGEST_LABEL = 70


def label(text: str) -> str:
    """A user's text, which matplotlib must not read as mathematics."""
    text = plain(text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 3]}...")
    return text.replace("$", r"\$")


def check_plot(path: str) -> str:
    """The format of a plot's file, if it can be drawn."""
    kind = os.path.splitext(path)[1][1:].lower()
    if kind not in _METADATA:
        raise InputError("a plot is a PNG, SVG or PDF file", "end it in .png, .svg or .pdf", path)
    if find_spec("matplotlib") is None:
        raise InputError("plots need matplotlib", "pip install matplotlib")
    return kind


def save_plot(draw: Drawing, path: str) -> None:
    kind = check_plot(path)
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # a missing glyph, or a crowded layout
        figure = Figure(figsize=(8, 4.5), dpi=110, layout="constrained")
        draw(figure)
        with replacing(path) as file:
            figure.savefig(file, format=kind, metadata=_METADATA[kind])
