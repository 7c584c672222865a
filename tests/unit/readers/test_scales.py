"""Slides with known pixel sizes are rescaled, and other differences in scale are errors."""

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paths import COHORTS_DIRECTORY
from PIL import Image
from quick_runs import read_tables, run_quickly
from solid_tissue import MARKERS, build_slide, build_slides, build_spots

from nicheboard.analysis import InputError, Progress, attach, report
from nicheboard.analysis.core.errors import AmbiguousInputError


def rescale_slides(table, names, factor):
    table = table.astype({"x": float, "y": float})
    table.loc[table["slide"].isin(names), ["x", "y"]] *= factor
    return table


@pytest.fixture
def slides():
    return build_slides("slide", ["20x [1]", "20x [2]", "20x [3]", "40x [1]", "40x [2]"])


@pytest.fixture
def mixed_slides(slides):
    return rescale_slides(slides, ["40x [1]", "40x [2]"], 2)


@pytest.mark.parametrize("key", ["spot_diameter_fullres", "microns_per_pixel"])
@pytest.mark.parametrize("is_stored", [False, True])
def test_read_input_applies_visium_scale_factors(tmp_path, key, is_stored):
    pixel_sizes = {"V1": 0.5, "V2": 0.8}
    table = pd.concat(
        [build_spots(100 / size).assign(capture=name) for name, size in pixel_sizes.items()],
        ignore_index=True,
    ).rename(index=str)
    data = anndata.AnnData(table[list(MARKERS)].astype("float32"), table[["capture"]])
    data.obsm["spatial"] = table[["x", "y"]].to_numpy()
    data.uns["spatial"] = {
        name: {"scalefactors": {key: size if key == "microns_per_pixel" else 65 / size}}
        for name, size in pixel_sizes.items()
    }
    if is_stored:
        data.write_h5ad(tmp_path / "cells.h5ad")
    input_data = read_tables(tmp_path / "cells.h5ad" if is_stored else data)
    first, second = (
        input_data.cohort.positions[cells] for cells in input_data.cohort.iter_slide_slices()
    )
    assert list(input_data.cohort.slides["slide"]) == ["V1", "V2"]
    assert (input_data.position_unit, np.ptp(first[:, 0])) == ("um", pytest.approx(1_950))
    assert first == pytest.approx(second)


def test_read_input_asks_about_different_scales(mixed_slides):
    with pytest.raises(
        AmbiguousInputError, match=r'times as far apart on 2 slides \("40x \[1\]", "40x'
    ):
        read_tables(mixed_slides)


def test_read_input_asks_about_different_spot_pitch():
    table = pd.concat([build_spots(100).assign(slide="A"), build_spots(120).assign(slide="B")])
    with pytest.raises(AmbiguousInputError, match="pixels may differ in size"):
        read_tables(table)


@given(st.integers(0, 999), st.lists(st.integers(30, 1_000), min_size=2, max_size=5), st.booleans())
def test_read_input_accepts_different_size_or_density(seed, cell_counts, are_thinned):
    slides = [
        build_slide(seed + index, 1_000).sample(frac=count / 1_000, random_state=seed)
        if are_thinned
        else build_slide(seed + index, count)
        for index, count in enumerate(cell_counts)
    ]
    table = pd.concat([slide.assign(slide=index) for index, slide in enumerate(slides)])
    assert read_tables(table).position_unit == "px"


def test_read_input_accepts_group_with_typical_neighbour_distances():
    # Three of these slides show volume exclusion by chance. Slide 1 is split from the other two,
    # although its neighbour distances are 0.88 times the median of the other seven slides.
    x, y, intensity = np.random.default_rng(8).uniform(0, 500, (3, 1_600))
    table = pd.DataFrame({"slide": np.arange(1_600) % 8, "x": x, "y": y, "CD3": intensity})
    assert read_tables(table).pixel_scales == {}


@pytest.mark.parametrize(
    ("column", "option"),
    [(None, ["40x [*=0.25", "*=0.5"]), ("mpp", []), ("resolution", ["resolution"])],
)
def test_read_input_converts_known_pixel_sizes(slides, mixed_slides, column, option):
    if column:
        mixed_slides[column] = np.where(mixed_slides["slide"].str.startswith("40x"), 0.25, 0.5)
    input_data = read_tables(mixed_slides, pixel_sizes=option)
    assert input_data.position_unit == "um"
    assert input_data.cohort.positions == pytest.approx(read_tables(slides).cohort.positions / 2)


def test_read_input_estimates_scales_on_request(slides, mixed_slides):
    # The factor is estimated from 600 cells per slide. Without rescaling, the error would be 100%.
    positions = read_tables(mixed_slides, pixel_sizes=["estimate"]).cohort.positions
    assert positions == pytest.approx(read_tables(slides).cohort.positions, rel=0.05)


def test_read_input_keeps_positions_if_scale_is_same(mixed_slides):
    assert read_tables(mixed_slides, pixel_sizes=["same"]).cohort.positions.max() == pytest.approx(
        mixed_slides[["x", "y"]].max(axis=None)
    )


@pytest.mark.parametrize(
    ("option", "message"),
    [
        (["40x*=0.25"], r"no pixel size for 20x \[1\]"),
        (["60x*=0.1", "*=1"], r'"60x\*", but there is no such slide'),
        (["*=-1"], "cannot be"),
        (["same", "estimate"], "cannot be"),
        (["sizes"], 'no column "sizes"'),
    ],
)
def test_read_input_rejects_invalid_pixel_sizes(mixed_slides, option, message):
    with pytest.raises(InputError, match=message):
        read_tables(mixed_slides, pixel_sizes=option)


@pytest.mark.real_data
def test_read_input_asks_about_real_cohort_with_two_scales():
    table = pd.read_parquet(COHORTS_DIRECTORY / "schurch_crc" / "cells.parquet")
    with pytest.raises(AmbiguousInputError, match="pixels may differ in size"):
        read_tables(rescale_slides(table, table["slide"].unique()[::3], 0.5 / 0.325))


@pytest.mark.parametrize("option", [["B=0.25", "A=0.5"], ["estimate"]])
def test_attach_fits_images_to_rescaled_slides(tmp_path, option):
    table = rescale_slides(build_slides("slide", "AB"), ["B"], 2)
    study = run_quickly(table, tmp_path / "study", method="mean", pixel_sizes=option)
    for name, side in (("A", 256), ("B", 512)):
        Image.new("L", (side, side)).save(tmp_path / f"{name}.png")
    attach(study, images=tmp_path, progress=Progress())
    imaging = study.imaging
    assert imaging.get_image_extent("B") == pytest.approx(imaging.get_image_extent("A"), rel=0.05)
    assert imaging.get_image_extent("A")[0] == pytest.approx(study.cohort.positions.max(), rel=0.05)


@pytest.mark.parametrize("has_patients", [False, True])
def test_report_names_the_rescaled_slides_only_with_patient_data(tmp_path, has_patients):
    table = build_slides("slide", ["H19-20451", "H19-30877"])
    sizes = ["H19-20451=0.5", "*=0.4"]
    study = run_quickly(table, tmp_path / "study", method="mean", pixel_sizes=sizes)
    report(study, path := tmp_path / "report.html", panels=["markers"], patients=has_patients)
    assert ("H19-20451" in path.read_text("utf-8")) == has_patients
