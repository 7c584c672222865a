"""Tissue images of every format, from their files to their alignment in the tissue figure."""

import numpy as np
import pytest
import tifffile
from figure_images import read_pixels
from PIL import Image
from quick_runs import NoticeRecorder, run_quickly

from nicheboard.analysis import InputError, Progress, Study, attach, panel
from nicheboard.analysis.config.stage_settings import CellLensSettings
from nicheboard.analysis.data.imaging import Imaging
from nicheboard.analysis.models.celllens.patches import ChannelMasks, PatchExtractor


@pytest.fixture
def slide_cells(cells):
    """The cells of one slide of 300 by 200 pixels."""
    cells = cells.assign(slide="Core A.ome.tif", patient="P")
    cells[["x", "y"]] = np.random.default_rng(0).random((len(cells), 2)) * [300, 200]
    cells.attrs.clear()
    return cells


@pytest.fixture
def image_directory(tmp_path):
    (tmp_path / "images").mkdir()
    return tmp_path / "images"


def build_stain():
    """Return a (200, 300) image that is bright in the right third of its top half."""
    image = np.zeros((200, 300), np.uint16)
    image[:100, 200:] = 4_000
    return image


def write_ome_tiff(directory, **metadata):
    channels = np.stack([build_stain()[::-1], build_stain(), build_stain()[:, ::-1]])
    channel_names = {"axes": "CYX", "Channel": {"Name": ["CD45", "DAPI", "CD3"]}}
    tifffile.imwrite(
        directory / "core a.ome.tiff",
        channels,
        photometric="minisblack",
        metadata=channel_names | metadata,
        compression="lzw",
    )


def write_pyramid(directory):
    with tifffile.TiffWriter(directory / "Core A.ome.tif") as tiff:
        for image, options in (
            (build_stain(), {"subifds": 1}),
            (build_stain()[::2, ::2], {"subfiletype": 1}),
        ):
            tiff.write(np.stack([image, image[::-1]]), tile=(64, 64), **options)


BRIGHTFIELD_IMAGE = np.repeat(255 - 255 * (build_stain() > 0)[..., None], 3, axis=2).astype(
    np.uint8
)
IMAGE_WRITERS = {
    "ome": write_ome_tiff,
    "pyramid": write_pyramid,
    "plain": lambda directory: tifffile.imwrite(
        directory / "CORE A.TIF", build_stain().astype(np.float32)
    ),
    "imagej": lambda directory: tifffile.imwrite(
        directory / "Core A.tif",
        np.array([[build_stain(), 0 * build_stain()]] * 3),
        imagej=True,
        metadata={"axes": "ZCYX"},
    ),
    "colour tiff": lambda directory: tifffile.imwrite(directory / "Core A.tiff", BRIGHTFIELD_IMAGE),
    "planar tiff": lambda directory: tifffile.imwrite(
        directory / "Core A.tiff",
        BRIGHTFIELD_IMAGE.transpose(2, 0, 1),
        photometric="rgb",
        planarconfig="separate",
    ),
    "png": lambda directory: Image.fromarray(build_stain()).save(directory / "Core A.png"),
    "jpeg": lambda directory: Image.fromarray(BRIGHTFIELD_IMAGE).save(directory / "Core A.jpg"),
}


def assert_stain_is_aligned(study, units_per_pixel=1, **selection):
    """Check that the image is dark just inside the stain's corner, and light just outside."""
    image = panel(study, "tissue", layers="image", **selection).figure.layout.images[-1]
    x, y = units_per_pixel * np.array([[210, 190, 210], [90, 90, 110]])
    assert (read_pixels(image, x, y)[:, 0] < 100).tolist() == [True, False, False]


def test_attach_aligns_every_image_format_with_cells(slide_cells, tmp_path):
    study = run_quickly(slide_cells, tmp_path / "study", method="mean")
    assert "no scale bar" in " ".join(panel(study, "tissue").caveats)
    for name, write_image in IMAGE_WRITERS.items():
        directory = tmp_path / name
        directory.mkdir()
        write_image(directory)
        attach(study, images=directory, progress=Progress())
        assert_stain_is_aligned(study)
        assert_stain_is_aligned(study, window="150,50,280,140")
    assert len(list((study.directory / "images").glob("*.jpg"))) == 1


def test_run_aligns_micrometre_positions_by_pixel_size(slide_cells, image_directory, tmp_path):
    cells = slide_cells.assign(x=slide_cells["x"] / 2, y=slide_cells["y"] / 2)
    cells = cells.rename(columns={"x": "Centroid X µm", "y": "Centroid Y µm"})
    write_ome_tiff(image_directory)
    with pytest.raises(InputError, match="Specify the pixel size in µm") as error_info:
        run_quickly(cells, tmp_path / "study", images=image_directory)
    assert error_info.value.options == ("pixel_size",)
    assert not (tmp_path / "study").exists()
    write_ome_tiff(image_directory, PhysicalSizeX=500, PhysicalSizeXUnit="nm")
    notices = NoticeRecorder()
    study = run_quickly(
        cells, tmp_path / "study", images=image_directory, method="mean", progress=notices
    )
    assert "Images: 1 slide." in notices.text
    assert_stain_is_aligned(study, units_per_pixel=0.5)

    # A later run without images keeps those of the study.
    run_quickly(cells, tmp_path / "study", method="mean")
    assert Study(study.directory).imaging.pictures


def test_run_aligns_mosaic_by_its_transform(slide_cells, image_directory, tmp_path):
    cells = slide_cells.assign(x=slide_cells["x"] / 2 - 500, y=slide_cells["y"] / 2 + 40)
    tifffile.imwrite(image_directory / "mosaic_DAPI_z0.tif", build_stain())
    (image_directory / "micron_to_mosaic_pixel_transform.csv").write_text(
        "2 0 1000\n0 2 -80\n0 0 1\n"
    )
    options = {"images": image_directory, "position_unit": "um", "nuclear": "DAPI"}
    study = run_quickly(cells, tmp_path / "study", method="mean", **options)
    image = panel(study, "tissue", layers="image").figure.layout.images[-1]
    colours = read_pixels(image, [-395, -405, -395], [85, 85, 95])
    assert (colours[:, 0] < 100).tolist() == [True, False, False]

    # CellLENS's patches must use the same transform.
    masks = ChannelMasks.from_imaging(
        study.cohort, study.imaging, lambda _: np.packbits([build_stain() > 0] * 2, 2)
    )
    x, y = study.cohort.positions.T
    in_stain = np.flatnonzero((x > -390) & (x < -360) & (y > 50) & (y < 80))
    patches = PatchExtractor(study.cohort, masks, CellLensSettings()).extract_patches(in_stain)
    assert patches[:, 0, patches.shape[2] // 2, patches.shape[3] // 2].all()


def test_attach_rejects_unusable_images_and_changes_nothing(slide_cells, image_directory, tmp_path):
    study = run_quickly(slide_cells, tmp_path / "study", method="mean", pixel_size=0.5)

    def assert_rejected(message, **options):
        with pytest.raises(InputError, match=message):
            attach(study, **{"images": image_directory, "progress": Progress(), **options})

    assert_rejected("no TIFF, PNG or JPEG")
    assert_rejected("is not a folder", images=tmp_path / "nowhere")
    write_ome_tiff(image_directory)
    assert_rejected("or one of CD45, DAPI, CD3", image_channel="CD8")
    assert_rejected("lie outside its image", position_unit="um")
    assert_rejected("pixel_size cannot be", pixel_size=-1)
    (image_directory / "Core A.png").write_text("no image")
    assert_rejected("Keep one of them")
    next(image_directory.glob("*.tiff")).unlink()
    assert_rejected("Core A.png: this image cannot be read")
    assert study.imaging == Imaging(pixel_size=0.5)
    layout = panel(study, "tissue").figure.layout
    assert layout.shapes[0].x1 - layout.shapes[0].x0 == pytest.approx(40)
    assert layout.annotations[0].text == "20 µm"
