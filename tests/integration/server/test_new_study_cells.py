"""The New study page's handling of overlapping cells, pixel sizes and excluded columns."""

import pandas as pd
import pytest
from new_study_client import NewStudyPage
from solid_tissue import build_slide, build_slides


@pytest.fixture
def page(tmp_path):
    return NewStudyPage(tmp_path)


def test_new_study_page_restores_excluded_column(page):
    page.upload_table(build_slide().assign(pixel_x=lambda table: 2 * table["x"]), "cells")
    assert "Positions: pixel_x" in " ".join(page.get_visible_text("review").split())
    page.set_choice("markers", ["CD3", "pixel_x"])
    assert "left out of the model" not in page.get_visible_text("review")
    assert page.values["markers"] == ["CD3", "pixel_x"]


def test_new_study_page_undoes_overlap_split(page):
    page.upload_table(build_slides("acquired", "AB"), "cells")
    assert (page.values["overlap"], len(page.get_slide_rows())) == ("acquired", 2)
    page.set_choice("overlap", "keep")
    assert len(page.get_slide_rows()) == 1


def test_new_study_page_asks_which_duplicate_row_to_keep(page):
    cells = build_slide()
    duplicates = cells.assign(mask="small", x=cells["x"] + 0.3)
    page.upload_table(pd.concat([cells.assign(mask="large"), duplicates]), "cells")
    page.refresh_review()  # the question comes from the cache
    assert not page.is_ready
    assert '(Option: "Overlapping cells")' in page.get_visible_text("review")
    assert "mask=large" in page.get_options("overlap")
    page.set_choice("overlap", "mask=large")
    assert page.is_ready


def test_new_study_page_asks_for_pixel_sizes(page):
    table = build_slides("slide", "AB")
    table.loc[table["slide"] == "B", ["x", "y"]] *= 2
    page.upload_table(table, "cells")
    assert not page.is_ready
    page.set_choice("pixel_sizes", ["B=0.25", "*=0.5"])
    assert page.is_ready
    assert "positions are now in µm" in page.get_visible_text("review")
