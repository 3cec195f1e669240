#!/usr/bin/env python3
"""Turn the JSON files of compare.py into Markdown tables and plots.

    summary.py NAME.json ... [--plots DIR]

A cell is one data set at one recall. Each ratio is of lshdb to the fastest peer in that cell.
"""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean

RECALLS = ("0.90", "0.95", "0.99")
NAMES = {"symphonyqg": "Symphony\nQG", "lorann": "LoRANN", "faiss-pq": "FAISS\nPQ", "scann": "ScaNN"}
Run = dict[str, dict[str, float]]


def cells(figures: dict[str, float], mode: str) -> str:
    speeds = (figures.get(f"{mode}@{recall}") for recall in RECALLS)
    return " / ".join("–" if speed is None else f"{float(f'{speed:.3g}'):,.0f}" for speed in speeds)


def ratios(run: Run, mode: str) -> list[float]:
    peers = [figures for system, figures in run.items() if not system.startswith("lshdb")]
    keys = [f"{mode}@{recall}" for recall in RECALLS]
    return [run["lshdb"][key] / max(figures.get(key, 0.0) for figures in peers) for key in keys]


def plot(name: str, run: Run, path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": name})
    figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
    for system, figures in run.items():
        points = [(float(r), figures[f"single@{r}"]) for r in RECALLS if f"single@{r}" in figures]
        if points and not system.startswith("lshdb-"):
            recalls, speeds = zip(*points, strict=True)
            color, width = ("black", 2.5) if system == "lshdb" else (None, 1.2)
            axes.plot(recalls, speeds, marker="o", markersize=3, label=system, color=color, linewidth=width)
    axes.set(title=name, xlabel="recall at k = 10", ylabel="single queries a second, one thread", yscale="log")
    axes.set_xticks([float(recall) for recall in RECALLS])
    axes.grid(alpha=0.3, which="both")
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path, metadata={"Date": None})


def plot_overview(runs: dict[str, Run], path: Path) -> None:
    """For the front page: single queries at recall 0.95, beside each set's two fastest peers."""
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "overview", "font.size": 9})
    figure, panels = plt.subplots(1, len(runs), figsize=(9, 2.1), layout="constrained", sharey=True, squeeze=False)
    for axes, (name, run) in zip(panels[0], runs.items(), strict=True):
        speeds = {system: figures.get("single@0.95", 0.0) / 1000 for system, figures in run.items()}
        peers = sorted((it for it in speeds if speeds[it] and not it.startswith("lshdb")), key=lambda it: -speeds[it])
        shown = ["lshdb", *peers[:2]]
        colours = ["#0b5cad", "#a8b0b9", "#a8b0b9"]
        bars = axes.bar([NAMES.get(it, it) for it in shown], [speeds[it] for it in shown], color=colours)
        axes.bar_label(bars, fmt="%.0f")
        axes.set(title=name, yticks=[], xlim=(-0.6, 2.6))
        axes.tick_params(length=0, labelsize=7.5)
        axes.spines[["top", "left", "right"]].set_visible(False)
    panels[0][0].margins(y=0.12)
    figure.supxlabel("Thousands of queries a second on one thread, at recall 0.95 and k = 10", size=9)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--plots", type=Path)
    args = parser.parse_args()
    runs: dict[str, Run] = {path.stem: json.loads(path.read_text()) for path in args.runs}

    print("| Set | Single | Batch |\n|---|---|---|")
    for name, run in runs.items():
        shown = (" / ".join(f"{ratio:.2f}" for ratio in ratios(run, mode)) for mode in ("single", "batch"))
        print(f"| `{name}` | {' | '.join(shown)} |")
    means = (geometric_mean(r for run in runs.values() for r in ratios(run, mode)) for mode in ("single", "batch"))
    print(f"| Geometric mean | {' | '.join(f'{mean:.2f}' for mean in means)} |\n")

    print("| Set | System | Build s | Size / raw | Open ms | Single | Batch |\n|---|---|---|---|---|---|---|")
    for name, run in runs.items():
        for system, figures in sorted(run.items(), key=lambda item: -item[1].get("single@0.95", 0.0)):
            sizes = f"{figures['build s']:.1f} | {figures['size/raw']:.2f} | {figures['open ms']:.3g}"
            print(f"| `{name}` | {system} | {sizes} | {cells(figures, 'single')} | {cells(figures, 'batch')} |")
        if args.plots:
            plot(name, run, args.plots / f"{name}.svg")
    if args.plots:
        plot_overview(runs, args.plots / "overview.svg")


if __name__ == "__main__":
    main()
