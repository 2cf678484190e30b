"""Write the plugin's ZIP, for "Install from ZIP" or for the QGIS plugin directory."""

import argparse
import configparser
import hashlib
import io
import json
import sys
import zipfile
from dataclasses import asdict
from pathlib import Path

PLUGIN = Path(__file__).resolve().parent
ROOT = PLUGIN.parent
TOP = "adraster_qgis"
PUBLISHER = ("author", "email", "homepage", "repository", "tracker")


def _ini(path: Path) -> configparser.ConfigParser:
    parser = configparser.ConfigParser(interpolation=None)
    parser.optionxform = str  # type: ignore[assignment]
    parser.read(path, encoding="utf-8")
    return parser


def _contents(folder: Path, patterns: list[str], base: Path) -> dict[str, bytes]:
    paths = sorted(path for pattern in patterns for path in folder.rglob(pattern))
    return {path.relative_to(base).as_posix(): path.read_bytes() for path in paths}


def _engine_source(setup: configparser.ConfigParser) -> dict[str, bytes]:
    data = [pattern.strip() for pattern in setup["options.package_data"]["*"].split(",")]
    packaging = ("setup.cfg", "pyproject.toml", "README.md", "LICENSE")
    files = {name: (ROOT / name).read_bytes() for name in packaging}
    return files | _contents(ROOT / "adraster", ["*.py", *data], ROOT)


def _manifest(setup: configparser.ConfigParser, source: dict[str, bytes]) -> dict:
    """What the plugin must know of the engine, as data, since it may not import it."""
    sys.path.insert(0, str(ROOT))
    from adraster import __version__
    from adraster.options import COMMANDS, declared
    from adraster.pipeline.progress import STAGES
    from adraster.specs import flag

    return {
        "version": __version__,
        "digest": hashlib.sha256(repr(source).encode()).hexdigest(),
        "python": setup["options"]["python_requires"],
        "gpu_extras": [name for name in setup["options.extras_require"] if "cuda" in name],
        "stages": STAGES,
        "commands": {
            command: [
                {"name": name, "flag": flag(name), "default": default, **asdict(spec)}
                for name, (spec, default) in declared(command).items()
            ]
            for command in COMMANDS
        },
    }


def _metadata(given: dict[str, str]) -> bytes:
    metadata, text = _ini(ROOT / "metadata.txt"), io.StringIO()
    metadata["general"].update(given)
    metadata.write(text, space_around_delimiters=False)
    return text.getvalue().encode()


def build(output: Path, publisher: dict[str, str]) -> None:
    setup = _ini(ROOT / "setup.cfg")
    source = _engine_source(setup)
    manifest = _manifest(setup, source)
    files = _contents(PLUGIN, ["*.py", "*.svg", ".bandit"], PLUGIN)
    del files[Path(__file__).name]
    files |= {f"source/{name}": content for name, content in source.items()}
    files |= {
        "LICENSE": source["LICENSE"],
        "manifest.json": json.dumps(manifest, indent=1).encode(),
        "metadata.txt": _metadata({"version": manifest["version"], **publisher}),
    }
    output.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(output, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(f"{TOP}/{name}")  # undated, so that builds are repeatable
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "dist" / f"{TOP}.zip")
    for name in PUBLISHER:
        parser.add_argument(f"--{name}", help="for metadata.txt; the plugin directory requires it")
    given = vars(parser.parse_args())
    build(given["output"], {name: given[name] for name in PUBLISHER if given[name]})
    print(f"Wrote {given['output']}.")


if __name__ == "__main__":
    main()
