"""A simulated study whose ids are unmistakable, and appear wherever users put ids."""

import io
import re
import zipfile

import numpy as np
from quick_runs import run_quickly

from nicheboard.analysis import Progress, rename, retrain, save_view, simulate

# A patient, a slide, a second id as text, and one as a number.
ID_PATTERN = re.compile(r"Qz7Pat|Xw9Sld|Kv3Alt|(?<![\d.])77190\d\d(?!\d)", re.IGNORECASE)
PATIENT, SLIDE = "Qz7Pat003", "Xw9Sld003A"
CELL_TYPE, NAME = "Quokka cell", "Wombat nest"
HOSTILE_TEXTS = (
    '<img src=x onerror="document.title=1">',
    "</script><script>document.title=1</script>",
)


def build_planted_study(directory):
    """Build the study from one file per slide.

    It has a slide with few cells, missing values in the clinical table, and ids in names and notes.
    """
    simulation = simulate(cells=7_200, slides=48, markers=6, seed=5)
    input_directory = directory / ".input"
    cells = simulation.cells.astype(dict.fromkeys(["slide", "patient", "cell_type"], str))
    cells = cells.drop(cells.index[cells["slide"] == "SIM-002A"][20:])
    cells = cells.assign(
        slide=cells["slide"].str.replace("SIM-", "Xw9Sld"),
        donor_code=cells["patient"].str.replace("SIM-", "Kv3Alt"),
        patient=cells["patient"].str.replace("SIM-", "Qz7Pat"),
        batch=np.where(cells["slide"].str.endswith("A"), "first", "second"),
        cell_type=cells["cell_type"].replace({"Fibroblast": CELL_TYPE}),
    )
    tumour_mask = (cells["patient"] == PATIENT) & (cells["cell_type"] == "Tumour")
    cells.loc[tumour_mask, "cell_type"] = f"Tumour_{PATIENT}"
    cells["area"] = cells["slide"].where(cells["x"] > 50, "edge")
    (input_directory / "cells").mkdir(parents=True)
    for slide, slide_cells in cells.groupby("slide"):
        slide_cells.to_parquet(input_directory / "cells" / f"{slide}.parquet")
    clinical = simulation.clinical.assign(
        patient=simulation.clinical["patient"].str.replace("SIM-", "Qz7Pat"),
        trial_code=simulation.clinical["patient"].str.replace("SIM-", "Kv3Alt"),
        biobank=7_719_000 + np.arange(len(simulation.clinical)),
        sibling=[PATIENT, PATIENT, "Qz7Pat004", "Qz7Pat004", *["none"] * 20],
    ).astype({"age": float})
    clinical.loc[4, "age"], clinical.loc[5, "os_months"] = np.nan, -3
    clinical[1:].to_csv(input_directory / "clinical.csv", index=False)
    study = run_quickly(
        input_directory / "cells", directory / "trial", input_directory / "clinical.csv"
    )
    run_id = retrain(study, subset="batch=first", name=f"Without {SLIDE}", progress=Progress())
    study.describe_run(run_id, note=f"{PATIENT} withdrew.")
    rename(study, {1: NAME, 2: f"As in {SLIDE}"}, {1: f"Like {PATIENT}", 2: "Like Qz7Pat004"}, k=4)
    save_view(
        study,
        "Older",
        ["kaplan-meier", "cox"],
        f"See {PATIENT}, Kv3Alt009 and 7719011.",
        k=4,
        where="age>55",
    )
    save_view(study, f"Slide {SLIDE}", ["tissue"], slide=SLIDE)
    save_view(study, "All but one", ["cox"], where=f"patient!={PATIENT}")
    save_view(study, "Groups", ["slides", "enrichment"], k=4, slide=SLIDE)
    return study


def extract_text(data):
    """Return all the text in the bytes of a response or file, including inside a zip archive."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return data.decode(errors="replace")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return " ".join(extract_text(archive.read(name)) for name in archive.namelist())
