"""What the forms say. An option without a label here gets one made from its name."""

TITLES = {
    "change": "Find unusual changes",
    "tiles": "Find unusual places in one image",
    "series": "Find and date changes in a series",
    "compare": "Compare change methods",
    "setup": "Set up the engine",
}

REVIEW = "Review places"

_PAIR = {"BEFORE": "Earlier image", "AFTER": "Later image"}
IMAGES = {
    "change": _PAIR,
    "tiles": {"INPUT": "Image"},
    "series": {"IMAGES": "Images of five dates or more"},
    "compare": _PAIR,
}
IMAGE_TIP = (
    "A layer, or browse to a product's ZIP, tar or metadata file, a STAC item or a cube. "
    "A product's clouds are left out."
)
RESULTS = {
    "change": "Change scores",
    "tiles": "Tile scores",
    "series": "Series scores",
    "compare": "Comparison",
}

_LABELS = {
    "false_alarm_rate": "False-alarm rate, for a plain threshold instead of places",
    "context": "Neighbourhood radius (pixels)",
    "shift": "Misalignment to look for and correct (pixels; 0 for none)",
    "after_bands": "Bands of the later image, if they differ",
    "tile_size": "Tile size (pixels)",
    "dissimilar": "Examples of what is unusual (raster or polygons)",
    "training": "RBM training",
    "visible": "RBM visible units",
    "gibbs_cycles": "RBM Gibbs cycles",
    "examples": "Examples to learn from (points or polygons with a verdict of yes or no)",
    "truth": "Known changes (raster or polygons)",
    "flags": "Places as a mask",
    "regions": "Ranked regions",
    "json": "Answer and figures as JSON",
    "min_area": "Smallest place (square metres)",
    "top": "Regions to list, with weaker candidates if need be",
    "bounds": "Extent, for a quick trial",
    "aoi": "Area of interest (polygons)",
    "nodata": "Extra nodata value",
    "mask": "Areas to leave out (rasters or polygons)",
    "mask_values": "Classes to leave out, such as 3,8,9,10",
    "mask_classes": "What a product's quality mask leaves out",
    "dates": "Dates to take from a cube (YYYY-MM-DD,YYYY-MM-DD)",
    "since": "Only changes that began on or after (YYYY-MM-DD)",
    "onset": "First date of change",
    "normal": "Ground known to be ordinary (raster or polygons)",
    "trim": "Share of suspect pixels left out of the fit",
    "raw": "Write the uncalibrated statistic",
    "save_model": "Fitted model",
    "model": "Saved model to apply",
    "scheduler": "Dask cluster address",
    "chunk_size": "Chunk size (pixels)",
    "seed": "Random seed",
}

# Where the command line's help describes typing that the form does not ask for.
TIPS = {
    "bands": "Bands to read. By default, all that hold imagery.",
    "bounds": "Read only this part of the images. Scores are then relative to this part.",
}


def label(option: str) -> str:
    return _LABELS.get(option, option.replace("_", " ").capitalize())


_READING = """
<h3>Reading the result</h3>
<p>The log gives the answer: so many places and their area, or that <b>nothing stands out</b>.</p>
<p><b>Ranked regions</b> outlines each place. Open its attribute table and work down from rank 1.
<b>Report</b> is a page with pictures of the top places.</p>
<p><b>Raster > adraster > Review places</b> steps through them, and finds more like those that you
confirm.</p>
<p>In the scores, ordinary ground is transparent. Colours run from yellow (rare) to purple (rarest):
a score of 3 is the top 1 in 1,000 of the ordinary ground, 4 the top 1 in 10,000.</p>
<h3>Tips</h3>
<p>To have clouds left out, press … beside an image and pick the product's ZIP, tar or metadata
file. Try a small area of interest first on a large image.
The first run is slower than later ones.</p>"""

HELP = {
    "change": """<p>Maps the places that changed <b>unlike the rest of the scene</b>. Changes that
the whole scene shares, such as season, light or sensor, are learned and ignored.</p>
<p>Choose two images of the same ground and press Run. Their bands, pixel size and projection
may differ.</p>
<h3>Method</h3>
<p>Start with the default. <i>Compare change methods</i> shows which suits your images.</p>"""
    + _READING,
    "tiles": """<p>Cuts one image into small tiles and maps those that <b>look like nothing else in
it</b>, such as ships at sea or a clearing in a forest.</p>
<h3>Method</h3>
<p><b>rbm</b> learns the usual textures and colours. <b>rx</b> looks for pixels of an unusual
colour, and <b>tile-rx</b> for whole tiles.</p>"""
    + _READING,
    "series": """<p>Finds the changes that <b>last</b> in many dates of one place, and says when
each began. Passing clouds and the seasons are ignored.</p>
<p>Choose layers or files with their dates in their names, products, or one cube. Places are
coloured by date, and the Temporal Controller plays them in order.</p>"""
    + _READING,
    "compare": """<p>Tries every change method on your two images and writes a page of ROC curves:
how much each finds at each false-alarm rate. Higher is better. Open the page from the Results
Viewer panel.</p>
<p>If you know of real changes, give them under Advanced Parameters. Otherwise changes are
simulated by pairing pixels from different places.</p>""",
    "setup": """<p>Downloads and installs the program that does adraster's computing. Run this
once, and again after upgrading the plugin. It needs the internet and about 1 GB of disk in your
QGIS profile. QGIS's own Python is not changed.</p>
<p>If it is interrupted, run it again.</p>
<h3>GPU support</h3>
<p>Only for NVIDIA cards, and a much larger download. <b>auto</b> chooses for your card and
its driver.</p>""",
}
