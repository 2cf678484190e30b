"""A box of a scene's pixels, and how a task puts it together from its images and areas."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adraster.raster.grid import Box


@dataclass(frozen=True)
class Patch:
    """A box of a scene. The values under invalid pixels are arbitrary."""

    images: tuple[np.ndarray, ...]
    valid: np.ndarray
    areas: dict[str, np.ndarray]
    # By the position of an image with a quality mask: where it has data, and what the mask hides.
    masked: dict[int, np.ndarray] = field(default_factory=dict)


def nothing(shape: tuple[int, int], bands: list[tuple[int, Any]], areas: tuple[str, ...]) -> Patch:
    images = tuple(np.zeros((count, *shape), dtype) for count, dtype in bands)
    return Patch(images, np.zeros(shape, bool), {name: np.zeros(shape, bool) for name in areas})


def assemble(
    box: Box,
    inside: Box | None,
    count: int,
    names: tuple[str, ...],
    within_rim: Box | None,
    *parts: Any,
) -> Patch:
    images, areas, masks = (
        parts[:count],
        parts[count : count + len(names)],
        parts[count + len(names) :],
    )
    valid = _marked(inside, box)
    flags = {name: area & valid for name, area in zip(names, areas, strict=True)}
    masked = {
        n: np.stack([image.valid, image.hidden]) & valid
        for n, image in enumerate(images)
        if image.hidden is not None
    }
    for image in images[:-1]:
        valid &= image.clear
    if images[-1].hidden is not None:
        valid &= ~images[-1].hidden
    for mask in masks:
        valid &= ~mask
    values = tuple(np.ascontiguousarray(values) for values, *_ in images)
    uncovered, valid = valid & ~images[-1].valid, valid & images[-1].valid
    if within_rim and (inner := within_rim.intersection(box)):
        places, (across, along) = np.nonzero(uncovered), inner.within(box)
        nearest = (
            places[0].clip(across.start, across.stop - 1),
            places[1].clip(along.start, along.stop - 1),
        )
        for array in (*values, valid):
            array[..., places[0], places[1]] = array[..., nearest[0], nearest[1]]
    return Patch(values, valid, flags, masked)


def _marked(part: Box | None, box: Box) -> np.ndarray:
    flags = np.zeros(box.shape, bool)
    if part:
        flags[part.within(box)] = True
    return flags


def trimmed(patch: Patch, outer: Box, box: Box, crop: Box) -> Patch:
    inner, inside = box.within(outer), _marked(box.intersection(crop), box)
    images = tuple(np.ascontiguousarray(image[:, *inner]) for image in patch.images)
    areas = {name: area[inner] & inside for name, area in patch.areas.items()}
    masked = {n: planes[:, *inner] & inside for n, planes in patch.masked.items()}
    return Patch(images, patch.valid[inner] & inside, areas, masked)
