"""Channel names, pixel sizes and offsets of QPTIFF, ImageJ and MERSCOPE images."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from quick_runs import read_tables

from nicheboard.analysis import InputError, Progress
from nicheboard.analysis.config.input_options import ImageOptions
from nicheboard.analysis.data.imaging import Imaging
from nicheboard.analysis.readers.images import image_file
from nicheboard.analysis.readers.images.image_file import open_image
from nicheboard.analysis.readers.images.slide_images import read_imaging

STAINS = ["CD45", "DAPI", "PanCK", "CD8"]
PLANES = np.arange(4, dtype=np.uint16)[:, None, None] * np.ones((4, 40, 60), np.uint16)
TRANSFORM = "micron_to_mosaic_pixel_transform.csv"


def assert_channels(path, pixel_size):
    with open_image(path) as image:
        assert image.channel_names == STAINS
        assert [image.read_channel(channel, 60)[0, 0] for channel in range(4)] == [0, 1, 2, 3]
        assert image.pixel_size == pytest.approx(pixel_size)


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ("<Name>{}</Name>", {"resolution": (2e4, 2e4), "resolutionunit": "CENTIMETER"}),
        (
            "<Name>Cy5</Name><Biomarker>{}</Biomarker>"
            "<ScanProfile><PixelSizeMicrons>0.5</PixelSizeMicrons></ScanProfile>",
            {},
        ),
    ],
)
def test_open_image_reads_qptiff_metadata(tmp_path, fields, options):
    root = "PerkinElmer-QPI-ImageDescription"
    options = options | {"software": "PerkinElmer-QPI", "metadata": None}
    with tifffile.TiffWriter(path := tmp_path / "A.qptiff") as tiff:
        for stain, plane in zip(STAINS, PLANES, strict=True):
            xml = f'<?xml version="1.0" encoding="utf-16"?><{root}>{fields.format(stain)}</{root}>'
            tiff.write(plane, description=xml, **options)
        tiff.write(np.zeros((4, 6, 3), np.uint8), **options)  # the thumbnail
    assert_channels(path, 0.5)


@pytest.mark.parametrize(
    ("axes", "shape", "unit", "pixel_size"),
    [
        ("CYX", (4,), "micron", 0.25),
        ("ZYX", (4,), "\\u00B5m", 0.25),
        ("TCYX", (2, 2), "nm", 0.00025),
        ("CYX", (4,), "pixel", None),
    ],
)
def test_open_image_reads_imagej_metadata(tmp_path, axes, shape, unit, pixel_size):
    metadata = {"axes": axes, "unit": unit, "Labels": STAINS}
    data, path = PLANES.reshape(*shape, 40, 60), tmp_path / "A.tif"
    tifffile.imwrite(path, data, imagej=True, resolution=(4, 4), metadata=metadata)
    assert_channels(path, pixel_size)


def test_open_image_ignores_imagej_index_labels(tmp_path):
    labels = [f"c:{number}/4 - DAPI panel.czi" for number in range(1, 5)]
    metadata = {"axes": "CYX", "Labels": labels}
    tifffile.imwrite(tmp_path / "A.tif", PLANES, imagej=True, metadata=metadata)
    with open_image(tmp_path / "A.tif") as image:
        assert image.select_stain_channels(None, None) == (0, 1)


def write_mosaics(directory, matrix="2 0 200\n0 2 -100\n0 0 1\n"):
    """Write images that cover x from -100 to -70 µm and y from 50 to 70 µm."""
    directory.mkdir(parents=True)
    for z in range(3):
        for stain in ("Cellbound1", "DAPI"):
            tifffile.imwrite(directory / f"mosaic_{stain}_z{z}.tif", PLANES[z + (stain == "DAPI")])
    (directory / TRANSFORM).write_text(matrix)
    return directory


def attach_images(directory, slides=("A",), unit="um"):
    x, y = np.random.default_rng(0).uniform([-100, 50], [-70, 70], (30, 2)).T
    tables = [pd.DataFrame({"slide": name, "x": x, "y": y, "cell_type": "T"}) for name in slides]
    tables[0].loc[::2, "cell_type"] = "B"
    cohort, options = read_tables(pd.concat(tables)).cohort, ImageOptions(images=directory)
    return read_imaging(cohort, Imaging(position_unit=unit), options, Progress())[0]


@pytest.mark.parametrize("relative_path", ["", "A", "A/images"])
def test_read_imaging_aligns_mosaic_by_transform(tmp_path, relative_path):
    write_mosaics(tmp_path / "A" / "images")
    assert attach_images(tmp_path / relative_path).get_bounds("A") == (-100, 50, -70, 70)


def test_open_image_reads_middle_mosaic_plane(tmp_path, monkeypatch):
    monkeypatch.setattr(image_file, "MAX_IMAGE_PIXELS", 100)  # uncompressed planes may exceed it
    with open_image(write_mosaics(tmp_path / "images")) as image:
        assert image.channel_names == ["Cellbound1", "DAPI"]
        assert [image.read_channel(channel, 60)[0, 0] for channel in range(2)] == [1, 2]


def test_read_imaging_requires_transform_per_renamed_mosaic(tmp_path):
    directory = write_mosaics(tmp_path / "images")
    for z, slide in enumerate("AB"):
        (directory / f"mosaic_DAPI_z{z}.tif").rename(directory / f"{slide}.tif")
    with pytest.raises(InputError, match=f"named like A_{TRANSFORM}"):
        attach_images(directory, "AB")
    for slide, offset in (("A", 200), ("B", 200.5)):
        (directory / f"{slide}_{TRANSFORM}").write_text(f"2 0 {offset}\n0 2 -100\n0 0 1\n")
    imaging = attach_images(directory, "AB")
    assert [imaging.get_bounds(slide)[0] for slide in "AB"] == [-100, -100.25]


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ("2 0 0\n0 2 0\n0 0 1\n", "lie outside its image"),
        ("0 2 200\n2 0 -100\n0 0 1\n", "rotates, mirrors or stretches"),
        ("2 0 200\n", "is not a 3 × 3 matrix"),
    ],
)
def test_read_imaging_rejects_unusable_transform(tmp_path, matrix, message):
    with pytest.raises(InputError, match=message):
        attach_images(write_mosaics(tmp_path / "images", matrix))


def test_read_imaging_requires_position_unit_for_mosaic(tmp_path):
    with pytest.raises(InputError, match="Set the position unit to um or px") as error:
        attach_images(write_mosaics(tmp_path / "images"), unit="px")
    assert error.value.options == ("position_unit",)


def test_read_imaging_requires_transform_for_mosaic(tmp_path):
    directory = write_mosaics(tmp_path / "images")
    (directory / TRANSFORM).unlink()
    with pytest.raises(InputError, match=f"without {TRANSFORM}"):
        attach_images(directory)
