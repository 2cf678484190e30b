"""Redraw the pictures of the sample pair. Run it from the checkout; it needs Chromium."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import adraster

IMAGES = Path("docs/images").absolute()
BEFORE, AFTER, TRUTH = (f"sample_data/{name}.tif" for name in ("before", "after", "truth"))


def draw_scores() -> None:
    figure = Figure(figsize=(12.6, 4.2), layout="constrained")
    axes = figure.subplots(1, 3)
    for panel, path, title in zip(axes, (BEFORE, AFTER), ("Spring", "Late summer"), strict=False):
        colours = adraster.open_image(path, bands=[3, 2, 1]).transpose("y", "x", "band")
        panel.imshow(np.clip(colours.fillna(2000).values / 2000, 0, 1) ** 0.8)
        panel.set_title(title)
    shown = axes[2].imshow(adraster.change(BEFORE, AFTER).values, cmap="inferno", vmin=2, vmax=4)
    axes[2].set_title("adraster change")
    bar = figure.colorbar(shown, ticks=[2, 4], extend="both")
    bar.set_ticklabels(["top 1 in 100", "top 1 in 10,000"])
    for panel in axes:
        panel.set_axis_off()
    figure.savefig(IMAGES / "sample.png", dpi=90)


def photograph(page: Path, height: int) -> None:
    flags = ["--headless", "--hide-scrollbars", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--disable-quic", "--no-first-run"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    flags += [f"--user-data-dir={page.parent / 'profile'}", f"--window-size=1200,{height}"]
    shot = f"--screenshot={IMAGES / page.stem}.png"
    subprocess.run(["chromium", *flags, shot, page.as_uri()], check=True, capture_output=True)


draw_scores()
with tempfile.TemporaryDirectory() as scratch:
    report, compare, layer = (Path(scratch, n) for n in ("report.html", "compare.html", "out.tif"))
    adraster.change(BEFORE, AFTER, layer, report=report)
    adraster.compare(BEFORE, AFTER, compare, truth=TRUTH)
    photograph(report, 1290)
    photograph(compare, 760)
