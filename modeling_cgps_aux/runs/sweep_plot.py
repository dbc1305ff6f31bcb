"""A sweep's scores against the setting that its rows vary. Importing this needs matplotlib."""

import json
from collections import defaultdict

from matplotlib.figure import Figure

from .sweep_tables import ResultsTable

LOG_SPAN = 20  # an axis whose ends differ by this factor is logarithmic


def axis_figure(table: ResultsTable, axis: str) -> Figure:
    """One panel a column, and one line for each group of rows that differ in `axis` alone.

    The line of rows such as "fast, 5%" is called "fast". Any other is called by its settings.
    """
    columns = table.sweep.columns
    figure = Figure(figsize=(1.5 + 3.2 * len(columns), 3.4), layout="constrained")
    panels = figure.subplots(1, len(columns), sharey=True, squeeze=False)[0]
    for axes, column in zip(panels, columns, strict=True):
        lines: dict[tuple[str, str], list[tuple[float, ...]]] = defaultdict(list)
        for row in table.sweep.measured_rows:
            if axis in row.settings and (measures := table.measures(row, column)):
                others = {name: value for name, value in row.settings.items() if name != axis}
                settings = ", ".join(
                    v if isinstance(v, str) else f"{k} {json.dumps(v)}" for k, v in others.items()
                )
                line = lines[row.name.rpartition(", ")[0] or settings, settings]
                mean, values = measures[0].mean, measures[0].values
                below, above = max(mean - min(values), 0), max(max(values) - mean, 0)
                line.append((float(row.settings[axis]), mean, below, above))
                axes.set_ylabel(measures[0].score)
        for (label, _), points in lines.items():
            x, means, *bars = zip(*sorted(points), strict=True)
            axes.errorbar(x, means, bars, marker="o", capsize=3, label=label)
        ticks = sorted({x for points in lines.values() for x, *_ in points})
        if ticks and 0 < LOG_SPAN * ticks[0] <= ticks[-1]:
            axes.set_xscale("log")
            axes.set_xticks(ticks, [f"{x:g}" for x in ticks])
            axes.minorticks_off()
        axes.set(title=column.name, xlabel=axis)
    handles, labels = panels[0].get_legend_handles_labels()
    if labels:
        figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
    return figure
