"""The ZIP follows the plugin directory's rules. These tests need no QGIS."""

import ast
import configparser
import subprocess
import sys
import zipfile
from pathlib import Path, PurePosixPath

ROOT = Path(__file__).parents[2]


def metadata(archive):
    parser = configparser.ConfigParser()
    parser.read_string(zipfile.Path(archive, "adraster_qgis/metadata.txt").read_text())
    return parser["general"]


def test_one_folder_of_text_files(archive):
    with zipfile.ZipFile(archive) as files:
        names = files.namelist()
        assert not any(b"\0" in files.read(name) for name in names)
    assert {PurePosixPath(name).parts[0] for name in names} == {"adraster_qgis"}
    required = ("__init__.py", "LICENSE", ".bandit", metadata(archive)["icon"])
    assert {f"adraster_qgis/{name}" for name in required} <= set(names)
    assert archive.stat().st_size < 25e6


def test_carries_every_file_of_the_engine(archive):
    files = (path for path in (ROOT / "adraster").rglob("*") if "__pycache__" not in path.parts)
    wanted = {
        f"adraster_qgis/source/{p.relative_to(ROOT).as_posix()}" for p in files if p.is_file()
    }
    with zipfile.ZipFile(archive) as packed:
        assert wanted <= set(packed.namelist())


def test_the_publisher_is_given_and_never_invented(archive, tmp_path):
    assert "author" not in metadata(archive)
    script, own = ROOT / "plugin" / "build_zip.py", tmp_path / "own.zip"
    subprocess.run([sys.executable, script, "-o", own, "--author", "A. Publisher"], check=True)
    assert metadata(own)["author"] == "A. Publisher"
    assert metadata(own)["version"] in (ROOT / "adraster" / "_version.py").read_text()


def test_imports_only_qgis_and_the_standard_library_of_python_3_9(archive):
    imported = set()
    for file in zipfile.Path(archive, "adraster_qgis/").iterdir():
        if file.name.endswith(".py"):
            for node in ast.walk(ast.parse(file.read_text("utf-8"), feature_version=(3, 9))):
                if isinstance(node, ast.Import):
                    imported |= {alias.name.partition(".")[0] for alias in node.names}
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    imported.add(node.module.partition(".")[0])
    assert imported - sys.stdlib_module_names == {"qgis", "processing"}
