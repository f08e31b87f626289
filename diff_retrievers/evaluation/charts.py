"""The reports' charts, as SVG. They hold no user text."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_GOOD, _BAD = "#0b6bcb", "#d1495b"
_COLOURS = {
    "bare": "#555555",
    "diff-retriever": _GOOD,
    "diff-guard-only": "#66b3e8",
    "diff": "#2a9d8f",
    "hyde": "#8e6bbf",
    "hyde-mean": "#b5a642",
    "hyde-llamaindex": "#e9a03b",
    "hyde-langchain": _BAD,
}


def curves(
    x: Sequence[float], series: Mapping[str, Sequence[float]], label: str, width: float = 5
) -> str:
    figure, axes = _figure(width, label, "nDCG@10")
    for name, values in series.items():
        style = "--" if name == "bare" else "o-"
        axes.plot(x, values, style, label=name, color=_COLOURS.get(name, "#2a9d8f"), markersize=4)
    if len(x) < 8:
        axes.set_xticks(x)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return _svg(figure)


def changes(differences: Sequence[float]) -> str:
    figure, axes = _figure(5, "queries, from most harmed to most helped", "change in nDCG@10")
    ordered = np.sort(differences)
    axes.stairs(ordered.clip(max=0), fill=True, color=_BAD)
    axes.stairs(ordered.clip(min=0), fill=True, color=_GOOD)
    axes.axhline(0, color="#555555", linewidth=0.8)
    return _svg(figure)


def _figure(width: float, x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure((width, 3.8), layout="constrained")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.25)
    return figure, axes


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    with rc_context({"svg.hashsalt": "stable"}):
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()
