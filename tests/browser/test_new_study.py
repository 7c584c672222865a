import anndata
import exports
import numpy as np
import pandas as pd
import pytest
from browser_session import serve_directory, wait_for_render
from page_actions import (
    download_panel,
    get_accessibility_violations,
    locate_sentence,
    navigate_to,
    upload_files,
)
from playwright.sync_api import expect
from twins import simulate_twin_cells, write_images

from nicheboard.analysis import Study

HTML_INJECTION = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page(open_page, small_study, tmp_path):
    """The New study page of a server with a study, and a Xenium export in its data directory."""
    exports.write_xenium(tmp_path / "data", "on the server")
    with serve_directory(tmp_path, "--data", tmp_path / "data") as origin:
        page = open_page("/", origin)
        page.get_by_role("link", name="New study").click()
        expect(page.locator("h1")).to_have_text("New study")
        yield page
        page.close()


def wait_for_section_text(page, section, text):
    expect(page.locator(f"#review-{section}")).to_contain_text(text, use_inner_text=True)
    wait_for_render(page)


def test_new_study_page_leads_from_uploads_to_a_kaplan_meier_curve(
    page, small_simulation, cells, tmp_path
):
    table = cells.rename(columns={"x": "east"}).replace({cells["cell_type"][0]: HTML_INJECTION})
    table.to_csv(tmp_path / "cells.csv", sep=";", decimal=",", index=False)
    clinical = small_simulation.clinical.assign(os_event=[2, 1, 2, 2, 1, 1], Surname="Planted")
    clinical[:5].to_excel(tmp_path / "clinical.xlsx", startrow=2, index=False)

    upload_files(page, "cells", tmp_path / "cells.csv")
    wait_for_section_text(page, "cells", "no column holds the cells' x position")
    expect(page.locator("#submit-draft")).to_be_disabled()
    page.get_by_label("X position").select_option("east")
    wait_for_section_text(page, "cells", "2,400 cells")
    expect(page.locator("#slide-preview .legend")).to_contain_text(HTML_INJECTION[:20])
    expect(page.locator("#marker-preview")).to_contain_text("CD20")

    upload_files(page, "clinical", tmp_path / "clinical.xlsx")
    wait_for_section_text(page, "patients", "1 patient not found in the clinical table SIM-006")
    wait_for_section_text(page, "patients", "1 column left out Surname")
    expect(page.locator("#submit-hint")).to_contain_text("No endpoint is defined")
    page.get_by_label("Name of the study").fill("trial")
    page.get_by_role("combobox", name="Values that mark an event").click()
    page.get_by_role("checkbox", name="2 (3 patients)").check()
    page.keyboard.press("Escape")
    wait_for_section_text(page, "patients", "3 events in 5 patients")
    page.reload()
    wait_for_section_text(page, "patients", "3 events in 5 patients")
    assert get_accessibility_violations(page) == []

    expect(page.get_by_label("Name of the study")).to_have_value("trial")
    expect(page.locator("#summary .ag-row[row-index='0']")).to_contain_text("No clinical row")
    page.get_by_role("button", name="Start the run").click()
    expect(page.locator("h1")).to_have_text("Overview", timeout=240_000)
    navigate_to(page, "Overview", "This run")
    exported_cells = anndata.read_h5ad(download_panel(page, "cells", "AnnData").path())
    assert exported_cells.obs["neighbourhood"].notna().sum() == 2_400
    navigate_to(page, "Survival")
    expect(locate_sentence(page, "kaplan-meier")).to_contain_text("5 patients")
    expect(page.locator("#panel-kaplan-meier .js-line").first).to_be_visible()
    assert pd.read_csv(download_panel(page, "kaplan-meier", "CSV").path())["events"].sum() == 3
    assert not any((tmp_path / ".uploads").iterdir())


def test_new_study_page_reads_an_uploaded_or_server_directory(page, tmp_path):
    upload_files(page, "cells", exports.write_visium(tmp_path / "visium"), "folder")
    wait_for_section_text(page, "cells", "Read as Visium")
    page.get_by_role("button", name="Remove all").click()
    expect(page.locator("#review-cells")).to_have_count(0)
    page.locator("#slot-cells .dash-dropdown").click()
    page.get_by_role("dialog").get_by_text("on the server/", exact=True).click()
    wait_for_section_text(page, "cells", "Read as Xenium")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("h1")).to_have_text("Studies")
    assert not any((tmp_path / ".uploads").iterdir())


def test_clinical_page_saves_an_uploaded_table(page, small_simulation, small_study, tmp_path):
    page.get_by_role("button", name="Cancel").click()
    small_simulation.clinical.assign(os_event=1).to_csv(tmp_path / "newer.csv", index=False)
    page.get_by_role("link", name=small_study.name).click()
    page.get_by_role("link", name="Update the clinical table").click()
    upload_files(page, "clinical", tmp_path / "newer.csv")
    wait_for_section_text(page, "patients", "6 events in 6 patients")
    page.get_by_role("button", name="Use this table").click()
    expect(page.locator("h1")).to_have_text("Overview")
    assert Study(small_study.directory).clinical.patients["os_event"].eq(1).all()


def test_upload_of_300_mb_reports_progress_in_bounded_memory(page, tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).random((10_000, 42))).add_prefix("CD")
    text = rows.rename(columns={"CD0": "x", "CD1": "y"}).assign(slide="@").to_csv(index=False)
    header, body = text.encode().split(b"\n", 1)
    with (tmp_path / "large.csv").open("wb") as file:
        file.writelines(
            [header + b"\n", *(body.replace(b"@", b"S%d" % index) for index in range(38))]
        )
        assert file.tell() > 300e6
    page.evaluate("""() => {
        const bar = document.querySelector('#slot-cells progress');
        window.progressValues = new Set();
        const recordValue = () => bar.checkVisibility() && progressValues.add(bar.value);
        new MutationObserver(recordValue).observe(bar, {attributes: true});
    }""")
    upload_files(page, "cells", tmp_path / "large.csv")
    expect(page.locator("#review-cells")).to_contain_text("380,000", timeout=120_000)
    assert page.evaluate("progressValues.size") > 10
    assert page.evaluate("performance.memory.usedJSHeapSize") < 150e6
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("h1")).to_have_text("Studies")
    (tmp_path / "large.csv").unlink()


def test_new_study_page_leads_from_images_to_named_populations(page, tmp_path):
    cells = simulate_twin_cells(side=12, slides=2)
    cells.to_csv(tmp_path / "cells.csv", index=False)
    upload_files(page, "cells", tmp_path / "cells.csv")
    wait_for_section_text(page, "cells", "288 cells")
    upload_files(page, "images", sorted(write_images(cells, tmp_path / ".images").iterdir()))
    expect(page.locator("#slot-images .slot-files")).to_contain_text("S1.ome.tif")
    page.get_by_text("Cell populations too").click()
    expect(page.get_by_label("Nuclear channel")).to_have_value("DAPI")
    page.get_by_label("Membrane channel").select_option("DAPI")
    expect(page.get_by_label("Membrane channel")).to_have_value("DAPI")
    wait_for_render(page)
    page.get_by_label("Name of the study").fill("twins")
    page.locator("#submit-draft").click()
    expect(locate_sentence(page, "cohort")).to_contain_text("2 patients", timeout=240_000)
    assert Study(tmp_path / "twins").read_manifest().celllens.channels == ("DAPI", "DAPI")

    navigate_to(page, "Populations", "Names")
    page.get_by_label("Name of P 1", exact=True).fill(HTML_INJECTION)
    page.keyboard.press("Enter")
    expect(page.locator("#panel-population-names .ytick").first).to_contain_text(HTML_INJECTION)
    navigate_to(page, "Populations", "Ligands")
    (tmp_path / "pairs.csv").write_text("Ligand;Receptor\nB marker 1;Twin marker 2\n")
    page.locator(".gene-list input").set_input_files(tmp_path / "pairs.csv")
    expect(page.locator("#panel-ligand-receptor")).not_to_contain_text("no ligand-receptor pairs")
    assert Study(tmp_path / "twins").gene_lists.pairs == ((("B marker 1",), ("Twin marker 2",)),)


"""The New study page in the browser: uploads, review, and the run that it starts."""
