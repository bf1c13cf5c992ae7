"""Prints benchmark reports as the tables of docs/performance.md: `python tables.py REPORT...`."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np


def row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def digits(value: float) -> str:
    return f"{value:.{3 if value < 1 else 2 if value < 10 else 1 if value < 100 else 0}f}"


def cell(samples: list[float] | None, ours: list[float]) -> str:
    """The median and p95, and how many times the first contender's median that is."""
    if samples is None:
        return ""
    median, p95 = np.percentile(samples, [50, 95])
    ratio = "" if samples is ours else f", {median / np.median(ours):.1f}×"
    return f"{digits(median)} ({digits(p95)}){ratio}"


def table(report: dict[str, Any]) -> str:
    results = [dict(workload["samples_ms"]) for workload in report["workloads"]]
    contenders = list(dict.fromkeys(name for result in results for name in result))
    lines = [row(["Workload", *contenders, "Floor"]), "|---|" + "--:|" * (len(contenders) + 1)]
    for workload, result in zip(report["workloads"], results, strict=True):
        cells = [cell(result.get(name), next(iter(result.values()))) for name in contenders]
        lines.append(row([workload["name"], *cells, digits(workload["floor_ms"])]))
    return "\n".join(lines)


def main() -> None:
    for path in sys.argv[1:]:
        report = json.loads(Path(path).read_text())
        print(report["benchmark"], report["device"], report["hardware"], report["versions"])
        print(f"\n{table(report)}\n")
        for name, value in report.get("notes", []):
            print(f"- {name}: {digits(value)}")


if __name__ == "__main__":
    main()
