"""The migration of a format 1 header to format 2.

Format 1 left its constants in the code that wrote it. They are written out here, and never change.
"""

import math
from typing import Any

Node = dict[str, Any]

_RENAMED = {"unit": "standardiser"}
_CONSTANTS: dict[str, Node] = {
    "aligner": {"sigma": 5.0, "radius": 10, "clearly_better": 0.8},
    "channels": {
        "trust_offset": 0.5,
        "least_trust": 0.2,
        "spot_energy": 0.2,
        "spot_mismatch": 0.3,
        "field_roughness": 0.6,
        "mismatch_sigma": 1.0,
        "certain": 2.75,
    },
    "components": {"kept": 8},
    "model": {"significant_bits": 16},
    "texture": {"sigma": 0.85, "flat_share": 0.1},
    "tile-features": {"patterned": 3},
    "tile-scorer": {"least_score": 0.01, "most_score": 1e20, "caution": 0.25},
}


def migrated(tree: Node) -> Node:
    model = _flattened(tree)
    scorer = model["scorer"]
    stages = _tile_stages(scorer) if scorer["kind"] == "tile-scorer" else _pixel_stages(scorer)
    return model | {
        "bands": model["band_names"],
        "stages": stages,
        "surprise": model["band_surprise"],
        "provenance": None,
        "as_stored": True,
    }


def _flattened(tree: Any) -> Any:
    """Nodes in the layout of format 2, each with its constants."""
    match tree:
        case {"type": kind, "fields": dict(parts)}:
            node = {key: _flattened(part) for key, part in parts.items()}
            return node | _CONSTANTS.get(kind, {}) | {"kind": _RENAMED.get(kind, kind)}
        case list():
            return [_flattened(item) for item in tree]
    return tree


def _pixel_stages(scorer: Node) -> list[Node]:
    stages = []
    if aligner := scorer.get("aligner"):
        stages.append(aligner | {"kind": "match-neighbourhoods"})
    stages.append({"kind": "pixel-evidence", "detector": scorer["detector"]})
    if residuals := scorer.get("residuals"):
        stages.append({"kind": "residual-evidence", "residuals": residuals})
    if context := scorer.get("context"):
        channels, radius = context["channels"], context["channels"]["radius"]
        reach, half = max(1, radius - 2), max(1, radius // 2)
        blurs = [[radius / 8, -(-radius // 3)], [reach / 2, reach], [max(1, half / 2), half]]
        derived = {"halo": max(radius, 4), "blurs": blurs} if radius else {"halo": 0, "blurs": []}
        stages += [
            channels | derived | {"kind": "field-and-spot", "standardisers": channels["units"]},
            {"kind": "highest-rank", "scales": [context["field"], context["spot"]]},
        ]
    return stages


def _tile_stages(scorer: Node) -> list[Node]:
    size = scorer["features"]["size"]
    stride = size // 2
    sines = [math.sin(math.pi * (place + 1) / (size + 1)) for place in range(size)]
    taps = [sine / sum(sines[place % stride :: stride]) for place, sine in enumerate(sines)]
    derived = {
        "features": scorer["features"] | {"relative": size >= 5},
        "stride": stride,
        "taps": taps,
    }
    return [
        {"kind": "component-planes", "components": scorer["components"]},
        scorer | derived | {"kind": "tile-lattice"},
    ]
