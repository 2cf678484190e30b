"""Arrays as pictures inside a page. Imagery is float32 (bands, h, w) with NaN for no data."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

# Dark for ordinary, through red at the threshold, to yellow. It rises in lightness throughout.
RAMP = ("#08061a", "#2c1160", "#7b2382", "#f0433a", "#fb9b2a", "#fbd83d", "#fdfdc0")
_RAMP_DECADES = 2

# A spectrometer's bands mostly run from 400 to 2,500 nm; these shares of them are red, green, blue.
_SPECTROMETER_BANDS, _SPECTROMETER_COLOURS = 50, (0.13, 0.08, 0.03)


def display_bands(roles: Sequence[str]) -> tuple[int, ...]:
    """Positions of the bands to show as red, green and blue, or of one to show as grey."""
    for wanted in (("red", "green", "blue"), ("nir", "red", "green")):
        if set(wanted) <= set(roles):
            return tuple(map(roles.index, wanted))
    if (count := len(roles)) <= 3:
        return ((0,), (0, 1, 0), (0, 1, 2))[count - 1]
    if count > _SPECTROMETER_BANDS:
        return tuple(int(count * share) for share in _SPECTROMETER_COLOURS)
    return 2, 1, 0  # bands go by rising wavelength


@dataclass(frozen=True)
class Stretch:
    """Each band's values that become black and white."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, pixels: np.ndarray) -> "Stretch":
        """From (bands, n) typical pixels."""
        pixels = pixels[:, :: max(1, pixels.shape[1] // 50_000) | 1]
        pixels = pixels[:, ~np.isnan(pixels).any(axis=0)].astype(float)
        if not pixels.size:
            pixels = np.zeros((len(pixels), 1))
        low, high = np.percentile(pixels, [1, 99], axis=1)
        # Flat ground becomes mid-grey, so that anything else on it shows.
        margin = np.where(high > low, (high - low) / 20, np.abs(low) / 10 + 1e-30)
        return cls((low - margin)[:, None, None], (high + margin)[:, None, None])

    def picture(self, imagery: np.ndarray) -> str:
        shares = np.clip((imagery - self.low) / (self.high - self.low), 0, 1) ** 0.8
        colours = np.broadcast_to(255 * np.nan_to_num(shares), (3, *imagery.shape[1:]))
        opaque = 255 * ~np.isnan(imagery[:1])
        pixels = np.concatenate([colours, opaque]).round().astype(np.uint8).transpose(1, 2, 0)
        # Where single pixels are seen enlarged, lossy compression would invent detail.
        if max(pixels.shape) <= 128:
            return _embedded(Image.fromarray(pixels), "png", compress_level=3)
        return _embedded(Image.fromarray(pixels), "webp", quality=88, method=1)


def ramp_limits(level: float) -> tuple[float, float]:
    """The scores at the ends of the ramp, which has the threshold `level` in its middle."""
    reach = min(_RAMP_DECADES, level)
    return level - reach, level + reach


def score_picture(scores: np.ndarray, level: float) -> str:
    """Scores in the ramp's colours, and NaN transparent."""
    steps = np.interp(scores, ramp_limits(level), (1, 255))
    picture = Image.fromarray(np.nan_to_num(steps).round().astype(np.uint8))
    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in RAMP])
    at = np.linspace(1, 255, len(stops))
    palette = np.column_stack([np.interp(np.arange(256), at, channel) for channel in stops.T])
    picture.putpalette(palette.round().astype(np.uint8).tobytes())
    return _embedded(picture, "png", transparency=0, compress_level=3)


def _embedded(picture: Image.Image, kind: str, **settings: int) -> str:
    buffer = io.BytesIO()
    picture.save(buffer, kind, **settings)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
