"""Tables and figures in one style."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

PICTURES = Path(__file__).parents[2] / "docs" / "figures"
# Okabe and Ito's palette with a grey, which stays distinct under colour blindness.
COLORS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777", "#000000"]
MARKERS = "osD^vPX."


def print_table(table, caption):
    """Print a table, and return it for the manual."""
    text = table.to_markdown(disable_numparse=True)
    print(f"{caption}\n\n{text}\n", flush=True)
    return text


def mean_and_error(values):
    values = pd.Series(values)
    return f"{values.mean():.1f} ± {values.sem():.1f}"


def new_figure(rows, columns, size, **options):
    figure = Figure(figsize=size, layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def draw_curves(axes, scores):
    """Draw each column's mean and standard error over the rows that share an index value."""
    groups = scores.groupby(level=0)
    means, errors = groups.mean(), groups.sem()
    for name, color, marker in zip(scores, COLORS, MARKERS, strict=False):
        style = {"color": color, "marker": marker, "markersize": 4, "linewidth": 1.2}
        axes.errorbar(means.index, means[name], errors[name], label=name, **style)
    axes.set_xticks(means.index, means.index)
    axes.grid(alpha=0.3)


def save(figure, name, legend_from=None):
    if legend_from is not None:
        handles, names = legend_from.get_legend_handles_labels()
        figure.legend(handles, names, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(PICTURES / f"talks-{name}.png", dpi=100)
