"""Each form of a file gives the pixels of the clean one, or one sentence."""

import sys
import zipfile

import numpy as np
import pytest
import rasterio.shutil
from affine import Affine
from rasterio.enums import ColorInterp
from scenes import open_scene

from adraster.errors import AdrasterError
from adraster.raster.gdal.handles import HANDLES

LOSSLESS = {"driver": "JP2OpenJPEG", "reversible": "yes", "quality": 100}
FORMATS = {
    "strips.tif": {"compress": "deflate"},
    "tiles.tif": {"tiled": True, "blockxsize": 16, "blockysize": 16, "interleave": "band"},
    "cog.tif": {"driver": "COG"},
    "wavelet.jp2": LOSSLESS,
    "cube.bsq": {"driver": "ENVI", "interleave": "bsq"},
    "cube.bil": {"driver": "ENVI", "interleave": "bil"},
    "cube.bip": {"driver": "ENVI", "interleave": "bip"},
    f"поле 田 [1] #2{'?' * (sys.platform != 'win32')}.tif": {},
}
RGBA = [ColorInterp.red, ColorInterp.green, ColorInterp.blue, ColorInterp.alpha]


def tag_alpha(dataset):
    dataset.colorinterp = RGBA


def copied(source, name, driver):
    rasterio.shutil.copy(source, source.with_name(name), driver=driver)
    return source.with_name(name)


@pytest.mark.parametrize("name", FORMATS)
def test_formats(save, read, pixels, name):
    patch = read(save("clean.tif", pixels), save(name, pixels, **FORMATS[name]))
    assert patch.valid.all() and patch.images[1].dtype == "uint16"
    assert (patch.images[1] == pixels).all()


@pytest.mark.parametrize("name", ["strips.tif", "cog.tif", "wavelet.jp2", "cube.bil"])
def test_a_truncated_file_is_an_error_that_names_it(save, read, pixels, name):
    path = save(name, pixels, **FORMATS[name])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(AdrasterError, match=name):
        read(path)


@pytest.mark.parametrize(
    "dtype", ["int8", "uint8", "int16", "uint32", "int64", "float32", "float64"]
)
def test_every_real_type_is_kept(save, read, pixels, dtype):
    data = (pixels % 100 + 1).astype(dtype)
    image = read(save("a.tif", data)).images[0]
    assert image.dtype == dtype and (image == data).all()


@pytest.mark.parametrize("dtype", ["complex_int16", "complex64", "complex128"])
def test_complex_is_amplitude(save, read, pixels, dtype):
    data = (pixels[0] * (3 + 4j)).astype("complex64")
    np.testing.assert_allclose(read(save("a.tif", data, dtype=dtype)).images[0][0], pixels[0] * 5.0)


def test_a_palette_gives_colours(save, read):
    indices = np.arange(40, dtype="uint8").reshape(5, 8) % 2
    table = {0: (9, 8, 7, 255), 1: (1, 2, 3, 255)}
    path = save("a.tif", indices, lambda out: out.write_colormap(1, table), photometric="palette")
    assert read(path).images[0][:, 0, :2].tolist() == [[9, 1], [8, 2], [7, 3]]
    assert (read(path, masks=[path]).valid == (indices == 0)).all()


def test_nodata_nan_and_infinity_in_any_band(save, read, pixels):
    data = pixels.astype("float32")
    data[0, 1, 1], data[1, 2, 2], data[2, 3, 3], data[0, 4, 4] = np.nan, np.inf, -9999, -1
    path = save("a.tif", data, nodata=-9999)
    assert np.argwhere(~read(path).valid)[:, 0].tolist() == [1, 2, 3]
    assert np.argwhere(~read(path, nodata=[-1]).valid)[:, 0].tolist() == [1, 2, 3, 4]


def test_the_end_of_the_float_range_declared_with_few_digits(save, read, pixels):
    data = pixels.astype("float32")
    data[:, 5, 5] = np.finfo("float32").min
    assert (~read(save("a.tif", data), nodata=[-3.40282e38]).valid).sum() == 1


@pytest.mark.parametrize("internal", [True, False])
def test_masks_of_the_file(save, read, pixels, internal):
    keep = pixels[0] > 500
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal):
        path = save("a.tif", pixels, lambda out: out.write_mask(keep))
    assert (read(path).valid == keep).all()
    assert len(open_scene([path]).files) == (1 if internal else 2)


def test_alpha_is_a_mask_unless_it_holds_imagery(save, read, pixels):
    colours = (pixels % 255 + 1).astype("uint8")
    alpha = np.where(pixels[:1] > 500, 255, 0).astype("uint8")
    patch = read(save("a.tif", np.concatenate([colours, alpha]), tag_alpha), bands=[[3, 1]])
    assert (patch.images[0] == colours[[2, 0]]).all() and (patch.valid == (alpha[0] > 0)).all()

    infrared = (pixels[:1] % 200).astype("uint8")
    scene = open_scene([save("b.tif", np.concatenate([colours, infrared]), tag_alpha)])
    assert scene.images[0].count == 4 and scene.read(scene.grid.box).valid.all()
    assert "tagged as alpha" in scene.notes[0]


@pytest.mark.parametrize("border", ["one line", "frame", "wedge", "corner"])
def test_a_zero_border_is_fill_and_dark_pixels_are_data(save, read, pixels, border):
    rows, cols = np.mgrid[:70, :90]
    fill = {
        "one line": cols == 89,
        "frame": (rows < 5) | (cols < 12) | (rows > 60),
        "corner": rows + cols < 12,
        "wedge": 3 * rows + cols < 60,
    }[border]
    pixels[:, 30:34, 40:44] = 0
    path = save("a.tif", pixels * ~fill)
    assert (read(path).valid == ~fill).all()
    assert "fill of 0" in open_scene([path]).notes[0]
    assert read(path, nodata=[np.nan]).valid.all()


def test_a_band_without_data_does_not_take_the_image_with_it(save, pixels):
    pixels[1] = 0
    scene = open_scene([save("a.tif", pixels, nodata=0)])
    assert scene.images[0].band_names == ("1", "3") and "no data: 2" in scene.notes[0]
    assert scene.read(scene.grid.box).valid.all()


def test_bands_by_number_and_name(save, read, pixels):
    path = save("a.tif", pixels, lambda out: setattr(out, "descriptions", ("blue", "red", "NIR")))
    assert (read(path, bands=[["nir", 1, "2"]]).images[0] == pixels[[2, 0, 1]]).all()
    for band in (0, 4, "swir"):
        with pytest.raises(AdrasterError, match="from 1 to 3 or one of blue, red, NIR"):
            open_scene([path], bands=[[band]])


@pytest.mark.parametrize("flags", ["1.0, 0.0, 1.0", "1.000000e+00, 0.000000e+00, 1"])
def test_envi_by_its_header_without_bad_bands(save, read, pixels, flags):
    path = save("cube.img", pixels, driver="ENVI")
    header = path.with_suffix(".hdr")
    header.write_text(header.read_text() + f"bbl = {{{flags}}}\n")
    path.with_name("cube.img.aux.xml").unlink(missing_ok=True)
    assert (read(header).images[0] == pixels[[0, 2]]).all()
    assert (read(header, bands=[[2]]).images[0] == pixels[1]).all()
    assert {path, header} <= set(open_scene([path]).files)


def test_netcdf_variables(save, read, pixels, monkeypatch):
    clean = save("a.tif", pixels.astype("int16"))
    path = copied(clean, "a.nc", "netCDF")
    monkeypatch.chdir(path.parent)
    scene = open_scene([clean, 'NETCDF:"a.nc":Band2'])
    monkeypatch.chdir("..")
    assert (scene.read(scene.grid.box).images[1] == pixels[1]).all() and path in scene.files
    assert (read(clean, path).images[1] == pixels).all()
    HANDLES.close_all()
    path.write_bytes(path.read_bytes()[:-9000])
    with pytest.raises(AdrasterError, match=r"a\.nc"):
        read(path)


def test_vrt_members_are_inputs_and_must_exist(save, read, pixels):
    member = save("a.tif", pixels)
    inner = copied(member, "inner.vrt", "VRT")
    outer = inner.with_name("outer.vrt")
    outer.write_text(inner.read_text().replace("a.tif", "inner.vrt"))
    assert set(open_scene([outer]).files) == {member, inner, outer}
    assert (read(outer).images[0] == pixels).all()
    save("a.tif", pixels + 1)
    assert (read(outer).images[0] == pixels + 1).all()
    HANDLES.close_all()
    member.unlink()
    with pytest.raises(AdrasterError, match=r"a\.tif"):
        read(outer)


@pytest.mark.parametrize("name", ["/vsizip/all.zip/a.tif", "zip://all.zip!a.tif"])
def test_a_relative_path_in_an_archive(save, pixels, tmp_path, monkeypatch, name):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.write(save("a.tif", pixels), "a.tif")
    monkeypatch.chdir(tmp_path)
    scene = open_scene([name], nodata=[0])
    monkeypatch.chdir("..")
    assert (scene.read(scene.grid.box).images[0] == pixels).all()
    assert scene.files == (tmp_path / "all.zip",)


def test_a_pattern_is_one_image_on_the_finest_grid(save, pixels, tmp_path):
    coarse = Affine(20, 0, 500_000, 0, -20, 5_000_000)
    save("T33_B1.tif", np.full((35, 45), 7, "uint16"), transform=coarse)
    for name, band in (("B8", 0), ("B9", 1), ("B21", 2), ("AOT", 0)):
        save(f"T33_{name}.tif", pixels[band])
    save("T33_QC.tif", np.full((35, 45), 4, "uint8"), transform=coarse)
    save("T33_TCI.tif", pixels)
    (tmp_path / "T33_MTL.txt").write_text("metadata")
    scene = open_scene([tmp_path / "T33_*"])
    image = scene.read(scene.grid.box).images[0]
    assert scene.images[0].band_names == ("B1", "B8", "B9", "B21")
    assert (image[0] == 7).all() and (image[1:] == pixels).all()
    assert "matched 7 files" in scene.notes[0] and "AOT, QC, TCI" in scene.notes[1]
    assert open_scene([tmp_path / "T33_*"], bands=[[1, "QC"]]).images[0].band_names == (
        "B1",
        "QC",
    )


def test_a_class_file_with_an_innocent_name_is_left_out(save, pixels, tmp_path):
    for name, band in (("x_1", pixels[0]), ("x_10", pixels[2]), ("x_2", pixels[1] % 4 + 1)):
        save(f"{name}.tif", band)
    scene = open_scene([tmp_path / "x_*.tif"])
    assert scene.images[0].band_names == ("1", "10") and "Left out" in scene.notes[1]


def test_ambiguous_patterns_are_refused(save, pixels, tmp_path):
    for name in ("may_B02.tif", "june_B02.tif"):
        save(name, pixels[0])
    for name in ("east.tiff", "west.tiff"):
        save(name, pixels)
    reasons = {"*.tif": "more than once", "*.tiff": "several bands", "*.jp2": "matches no"}
    for pattern, reason in reasons.items():
        with pytest.raises(AdrasterError, match=reason):
            open_scene([tmp_path / pattern])


def test_what_is_not_an_image(tmp_path, pixels):
    (tmp_path / "empty").mkdir()
    (tmp_path / "masks").mkdir()
    contents = {
        "a.hdf": b"\x0e\x03\x13\x01" + bytes(40),
        "login.tif": b"<!DOCTYPE html><title>Sign in</title>",
        "table.tif": b"some words, and no pixels",
        "cut.tif": b"II*\0\xff\xff\0\0" + bytes(40),
        "cut.zip": b"PK\x03\x04" + bytes(40),
        "masks/a.Fmask.tif": b"",
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    cases = [
        (tmp_path / "gone.tif", "does not exist"),
        (tmp_path / "empty", "holds no image"),
        (tmp_path / "masks", "holds no image"),
        (tmp_path / "a.hdf", "is HDF4, .* convert it"),
        (tmp_path / "login.tif", "is a web page"),
        (tmp_path / "table.tif", "no raster format"),
        (tmp_path / "cut.tif", "that it is whole"),
        (tmp_path / "cut.zip", "that it is whole"),
        (pixels, "not an image"),
    ]
    for source, reason in cases:
        with pytest.raises(AdrasterError, match=reason):
            open_scene([source])


def test_too_many_bands_are_refused_unless_some_are_chosen(save):
    path = save("a.tif", np.ones((1001, 2, 2), "uint8"))
    with pytest.raises(AdrasterError, match="limit is 1,000"):
        open_scene([path])
    assert open_scene([path], bands=[[1, 1001]]).images[0].count == 2


def test_a_pattern_in_a_folder_with_brackets(save, pixels, tmp_path):
    (tmp_path / "x [2023]").mkdir()
    for n in range(3):
        save(f"x [2023]/B{n + 1}.tif", pixels[n : n + 1])
    assert open_scene([tmp_path / "x [2023]/B[12].tif"]).images[0].band_names == ("B1", "B2")
