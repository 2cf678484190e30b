"""The engine sees a layer as QGIS shows it."""

import pytest
import qgis_rig as rig
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsFeature,
    QgsGeometry,
    QgsProcessingException,
    QgsRasterLayer,
    QgsRasterRange,
    QgsRectangle,
    QgsVectorFileWriter,
    QgsVectorLayer,
)
from qgis_rig import AFTER, BEFORE, EAST, QUICK, QUICK_WORDS, WEST, gdal, np

pytestmark = pytest.mark.usefixtures("project")


def save(layer, path, name):
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.layerName = name
    if path.exists():
        options.actionOnExistingFile = (
            QgsVectorFileWriter.ActionOnExistingFile.CreateOrOverwriteLayer
        )
    context = QgsCoordinateTransformContext()
    QgsVectorFileWriter.writeAsVectorFormatV3(layer, str(path), context, options)
    return QgsVectorLayer(f"{path}|layername={name}", name)


@pytest.fixture(scope="module")
def without_west(application, tmp_path_factory):
    folder = tmp_path_factory.mktemp("west")
    polygons, result = folder / "west.gpkg", folder / "scores.tif"
    save(rig.scratch_layer(WEST), polygons, "west")
    rig.command_line("change", BEFORE, AFTER, "-o", result, "--mask", polygons, *QUICK_WORDS)
    return result


@pytest.mark.parametrize("kind", ["scratch", "named", "selected", "filtered", "edited"])
def test_polygon_layers(kind, without_west, tmp_path):
    path = tmp_path / "areas.gpkg"
    layer = save(rig.scratch_layer(WEST, EAST), path, "both")
    if kind == "scratch":
        layer = rig.scratch_layer(WEST)
    elif kind == "named":
        layer = save(rig.scratch_layer(WEST), path, "west")
    elif kind == "selected":
        layer.selectByIds([1])
    elif kind == "filtered":
        layer.setSubsetString("fid = 1")
    else:
        layer.startEditing()
        layer.deleteFeature(2)
        layer.addFeature(QgsFeature(layer.fields()))
    result = rig.run("change", QUICK | {"MASK": [layer], "SELECTED_ONLY": kind == "selected"})
    rig.assert_same(result["OUTPUT"], without_west)


def test_an_empty_selection_is_refused():
    with pytest.raises(QgsProcessingException, match="No polygon is selected"):
        rig.run("change", QUICK | {"NORMAL": rig.scratch_layer(WEST), "SELECTED_ONLY": True})


def test_points_are_refused_by_name():
    wells, feature = QgsVectorLayer("Point?crs=EPSG:32633", "Wells", "memory"), QgsFeature()
    feature.setGeometry(QgsGeometry.fromPointXY(WEST.center()))
    wells.dataProvider().addFeature(feature)
    with pytest.raises(QgsProcessingException, match="'Wells' holds no polygons"):
        rig.run("change", QUICK | {"MASK": [wells]})


def test_a_web_map_is_refused_by_name(tmp_path):
    tiles = QgsRasterLayer(f"type=xyz&url=file://{tmp_path}/{{z}}/{{x}}/{{y}}.png", "Base", "wms")
    with pytest.raises(QgsProcessingException, match=r"^The layer 'Base' is not .* wms"):
        rig.run("change", QUICK | {"AFTER": tiles})


def test_an_exported_layers_file_is_not_overwritten(tmp_path):
    path = tmp_path / "areas.gpkg"
    layer = save(rig.scratch_layer(WEST, EAST), path, "fields")
    layer.setSubsetString("fid = 1")
    with pytest.raises(QgsProcessingException, match="holds the input layer 'fields'"):
        rig.run("change", QUICK | {"MASK": [layer], "REGIONS": path})


def missing(values):
    return np.isnan(rig.pixels(rig.run("change", QUICK | values)["OUTPUT"]))


def marked_copy(path, dtype, marks, nodata=None):
    """The later image, with a stripe of each mark in its second band."""
    copy = gdal.Translate(str(path), AFTER, outputType=dtype, noData=nodata or "none")
    band = copy.GetRasterBand(2)
    for n, mark in enumerate(marks):
        band.WriteArray(np.full((10, copy.RasterXSize), mark), 0, 100 + 10 * n)
    return copy


@pytest.mark.parametrize(
    ("dtype", "marks", "ranges", "own", "stripes"),
    [
        (gdal.GDT_UInt16, [20_000, 20_001], [(20_000, 20_000)], None, 1),
        (gdal.GDT_UInt16, [20_000, 20_001, 20_002], [(20_000, 20_000)], 20_001, 2),
        (gdal.GDT_Int16, [-9, -5, 30_000, -4], [(-9, -5), (29_000, np.nan)], None, 3),
        (gdal.GDT_Float64, [-99.9, -1.1, -99.900001], [(-99.9, -99.9), (-1.1, -1.1)], None, 2),
    ],
)
def test_nodata_set_in_qgis(dtype, marks, ranges, own, stripes, tmp_path):
    marked_copy(tmp_path / "a.tif", dtype, marks, own).Close()
    layer, plain = (QgsRasterLayer(str(tmp_path / "a.tif"), "a") for _ in range(2))
    layer.dataProvider().setUserNoDataValue(2, [QgsRasterRange(*each) for each in ranges])
    expected = missing({"AFTER": plain})
    expected[100 : 100 + 10 * stripes] = True
    np.testing.assert_array_equal(missing({"AFTER": layer}), expected)


def test_a_range_keeps_the_files_own_mask(tmp_path):
    copy = marked_copy(tmp_path / "a.tif", gdal.GDT_UInt16, [20_000])
    copy.CreateMaskBand(gdal.GMF_PER_DATASET)
    valid = np.full((copy.RasterYSize, copy.RasterXSize), 255, "uint8")
    valid[200:210] = 0
    copy.GetRasterBand(1).GetMaskBand().WriteArray(valid)
    copy.Close()
    layer = QgsRasterLayer(str(tmp_path / "a.tif"), "a")
    layer.dataProvider().setUserNoDataValue(2, [QgsRasterRange(19_000, 21_000)])
    rows = np.flatnonzero(missing({"AFTER": layer}).all(axis=1))
    assert rows.tolist() == [*range(100, 110), *range(200, 210)]


def test_the_files_nodata_can_be_switched_off(tmp_path):
    marked_copy(tmp_path / "a.tif", gdal.GDT_UInt16, [900], nodata=900).Close()
    layer = QgsRasterLayer(str(tmp_path / "a.tif"), "a")
    assert missing({"AFTER": layer})[105].all()
    for band in range(1, 5):
        layer.dataProvider().setUseSourceNoDataValue(band, False)
    assert not missing({"AFTER": layer})[105, 150:250].any()


def test_a_crs_set_in_qgis():
    layers = {"BEFORE": QgsRasterLayer(BEFORE), "AFTER": QgsRasterLayer(AFTER)}
    for layer in layers.values():
        layer.setCrs(QgsCoordinateReferenceSystem("EPSG:32634"))
    result = rig.run("change", QUICK | layers)["OUTPUT"]
    assert QgsRasterLayer(result).crs().authid() == "EPSG:32634"
    rig.assert_same(result, rig.run("change", QUICK)["OUTPUT"])


def test_images_without_georeferencing_stay_where_qgis_draws_them(tmp_path):
    values = {"BOUNDS": "100,300,-200,-50", "REGIONS": "TEMPORARY_OUTPUT"}
    for name, source in rig.PAIR.items():
        values[name] = str(tmp_path / f"{name}.tif")
        bare = gdal.GetDriverByName("GTiff").Create(values[name], 384, 384, 4, gdal.GDT_UInt16)
        bare.WriteArray(rig.pixels(source))
        bare.Close()
    drawn = rig.scratch_layer(QgsRectangle(100, -60, 300, -50))
    drawn.setCrs(QgsCoordinateReferenceSystem())
    result = rig.run("change", QUICK | values | {"MASK": [drawn]})
    extent = QgsRasterLayer(result["OUTPUT"]).extent()
    assert extent == QgsRectangle(100, -200, 300, -50)
    assert extent.contains(QgsVectorLayer(result["REGIONS"]).extent())
    empty_rows = np.isnan(rig.pixels(result["OUTPUT"])).all(axis=1)
    assert empty_rows[:10].all() and not empty_rows[12:].any()


def test_examples_from_a_scratch_layer_of_points():
    layer = QgsVectorLayer("Point?crs=EPSG:32633&field=Verdict:boolean", "clicks", "memory")
    for wanted, box in ((True, WEST), (None, WEST.scaled(0.1)), (False, EAST)):
        feature = rig.QgsFeature(layer.fields())
        feature.setGeometry(rig.QgsGeometry.fromPointXY(box.center()))
        feature["Verdict"] = wanted
        layer.dataProvider().addFeature(feature)
    feedback = rig.Feedback()
    rig.run("change", QUICK | {"EXAMPLES": layer}, feedback)
    assert "Learnt from 1 yes and 1 no" in feedback.textLog()
