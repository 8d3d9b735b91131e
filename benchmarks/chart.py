"""Draw the README's chart from the kernel suite's JSON: python -m benchmarks.chart results.json chart.png"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

from .cases import ADDED, MAIN
from .kernel import speedup
from .measure import times


def draw(results: dict) -> Figure:
    names = [name for name in MAIN | ADDED if name in results]
    figure = Figure(figsize=(9, 1.2 + 0.27 * len(names)), layout="constrained")
    for ax, what in zip(figure.subplots(1, 2, sharey=True), ("fit", "predict"), strict=True):
        ratios = [speedup(results[name], what) for name in names]
        colours = [
            "#D55E00" if r < 1 else "#0072B2" if n in MAIN else "#8fbcd9" for n, r in zip(names, ratios, strict=True)
        ]
        ax.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colours)
        for place, ratio in enumerate(ratios):
            ax.annotate(times(ratio), (max(ratio, 1), place), (3, 0), textcoords="offset points", va="center", size=9)
        ax.axvline(1, color="0.2", linewidth=1)
        ticks = [0.5, 1, 2, 5, 10, 20]
        ax.set(xscale="log", xlim=(min(0.5, *ratios), 1.6 * max(ticks[-1], *ratios)), ylim=(len(names) - 0.4, -0.6))
        ax.set(title=what.capitalize(), xlabel="Times as fast as the fastest peer")
        ax.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
        ax.minorticks_off()
        ax.spines[["top", "right"]].set_visible(False)
    return figure


if __name__ == "__main__":
    draw(json.loads(Path(sys.argv[1]).read_text())["kernel"]).savefig(sys.argv[2], dpi=110)
