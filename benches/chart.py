"""Draws the README's table of speeds as docs/speed.png: `python benches/chart.py`."""

import re
from pathlib import Path

from matplotlib.figure import Figure

ROOT = Path(__file__).parent.parent
ROW = re.compile(r"^\| (.+) \| ([\d.]+) ms \| (.+): ([\d.]+) ms \|$", re.MULTILINE)


def main() -> None:
    rows = ROW.findall((ROOT / "README.md").read_text())[::-1]
    ratios = [float(theirs) / float(ours) for _, ours, _, theirs in rows]
    names = [f"{work}\nagainst {peer}".replace("`", "") for work, _, peer, _ in rows]

    figure = Figure(figsize=(9, 0.6 * len(rows) + 0.8), layout="constrained")
    axes = figure.subplots()
    axes.barh(names, ratios, height=0.6, zorder=2)
    axes.grid(axis="x")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("The peer's time over voxfeed's")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(ROOT / "docs/speed.png")


if __name__ == "__main__":
    main()
