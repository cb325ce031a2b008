"""Draws the README's chart."""

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, StrMethodFormatter

COLOURS = {
    "pandas": "#777777",
    "Numba": "#d98200",
    "pure JAX": "#7fb0e6",
    "native": "#1560bd",
}


def draw(times: dict[int, dict[str, float]], path: str) -> None:
    """Plots each one's seconds for a pair against n."""
    figure = Figure(figsize=(6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    for who, colour in COLOURS.items():
        seconds = [by_who[who] for by_who in times.values()]
        axes.loglog(list(times), seconds, "o-", color=colour, markersize=4, label=who)
    axes.set(xlabel="Items, n", ylabel="Time for a pair of samples")
    axes.set_title("A Kendall Gram on two CPU cores; lower is better", loc="left")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_major_formatter(EngFormatter("s"))
    axes.minorticks_off()
    axes.grid(color="#e6e6e6")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    # Text stays text, which keeps the file small.
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)
