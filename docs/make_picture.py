"""Draw the README's picture of the sample pair and its scores: python docs/make_picture.py."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import adraster

DOCS = Path(__file__).parent
PAIR = [DOCS.parent / "sample_data" / f"{name}.tif" for name in ("before", "after")]

figure = Figure(figsize=(12.6, 4.2), layout="constrained")
axes = figure.subplots(1, 3)
for panel, path, title in zip(axes, PAIR, ("Spring", "Late summer"), strict=False):
    colours = adraster.open_image(path, bands=[3, 2, 1]).transpose("y", "x", "band").fillna(2000)
    panel.imshow(np.clip(colours.values / 2000, 0, 1) ** 0.8)
    panel.set_title(title)
shown = axes[2].imshow(adraster.change(*PAIR).values, cmap="inferno", vmin=1.5, vmax=4)
axes[2].set_title("adraster change")
bar = figure.colorbar(shown, ticks=[2, 3, 4], label="top ... of this scene")
bar.set_ticklabels(["1 in 100", "1 in 1,000", "1 in 10,000"])
for panel in axes:
    panel.set_axis_off()
figure.savefig(DOCS / "images" / "sample.png", dpi=90)
