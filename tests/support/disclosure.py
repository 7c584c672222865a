"""A small simulated cohort with many traits, and attempts to rebuild its rows from a document."""

import io
import json
import re

import numpy as np
import pandas as pd
from quick_runs import run_quickly
from scipy.optimize import linprog

from nicheboard.analysis import save_view, simulate, table

PATIENT_COUNT = 35
CURVE_TRAITS = ("sex", "site", "msi")
BINARY_TRAITS = [*CURVE_TRAITS, *(f"trait_{letter}" for letter in "abcde")]
CLUSTERINGS = {
    f"Groups {k}/{groups}": {"k": k, "groups": groups} for k in (3, 4, 5, 6) for groups in (4, 9)
}
_PANEL = re.compile(r'data-panel="([\w-]+)".*?application/json">(.*?)</script>', re.DOTALL)


def build_disclosure_study(output_directory):
    """Build a study whose saved views show curves by three traits, and many enrichments."""
    simulation = simulate(cells=7_000, slides=2 * PATIENT_COUNT, markers=6, seed=8)
    rng = np.random.default_rng(8)
    clinical = simulation.clinical[["patient", "age", "os_event"]].assign(
        os_months=(rng.permutation(PATIENT_COUNT) * 2.9 + 1.013).round(3),
        histology=["Medullary", *["Ductal"] * 22, *["Lobular"] * 12],
        grade=[None, None, *rng.permutation(["low"] * 16 + ["high"] * 17)],
        **{name: rng.choice(["no", "yes"], PATIENT_COUNT) for name in BINARY_TRAITS},
    )
    study = run_quickly(simulation.cells, output_directory, clinical, method="mean")
    for trait in CURVE_TRAITS:
        save_view(study, f"By {trait}", ["kaplan-meier", "cox"], by=trait, k=4)
    for title, clustering in CLUSTERINGS.items():
        save_view(study, title, ["enrichment"], **clustering)
    return study


def parse_panels(document, name):
    """Return the table and the figure of each panel of this name in a report's HTML."""
    payloads = [json.loads(data) for panel, data in _PANEL.findall(document) if panel == name]
    return [
        (pd.read_csv(io.StringIO(payload["csv"])), payload.get("figure")) for payload in payloads
    ]


def identify_patients_from_curves(document, study):
    """Return the patients who are the only ones with their event status in a time interval.

    A curve's values reveal the times of events, and its numbers at risk those of censoring.
    """
    curves = pd.concat([rows for rows, _ in parse_panels(document, "kaplan-meier")])
    identified = []
    for status, column in ((1, "survival"), (0, "at_risk")):
        limits = np.unique(curves["time"][curves[column].notna()])
        times = study.clinical.patients.query(f"os_event == {status}")["os_months"]
        intervals = pd.Series(np.searchsorted(limits, times), times.index)
        identified += list(intervals.drop_duplicates(keep=False).index)
    return identified


def identify_patients_from_counts(document, study):
    """Return the patients for whom the enrichment counts determine a trait.

    The linear programme also has each patient's slide groups, which no reader would have.
    """
    patients = study.clinical.patients
    observations = []
    for title, clustering in CLUSTERINGS.items():
        section = document.partition(f"<h2>{title}</h2>")[2].partition("</section>")[0]
        slides = table(study, "slides", **clustering).dropna(subset="group")
        members = pd.crosstab(slides["patient"], slides["group"]).loc[patients.index] > 0
        observations += [(rows, members) for rows, _ in parse_panels(section, "enrichment")]
    identified = set()
    for trait in BINARY_TRAITS:
        truth = (patients[trait] == "yes").to_numpy(float)
        groups, totals = [np.ones(len(truth))], [truth.sum()]
        for rows, members in observations:
            row_mask = (rows["trait"] == trait) & (rows["level"] == "yes")
            published_rows = rows[row_mask].dropna(subset="both")
            groups += [members[int(name.removeprefix("SG "))] for name in published_rows["group"]]
            totals += list(published_rows["both"])
        for index, patient in enumerate(patients.index):
            # Move this patient's value as far from the truth as the counts allow.
            cost = np.eye(len(truth))[index] * (2 * truth[index] - 1)
            solution = linprog(cost, A_eq=np.array(groups, float), b_eq=totals, bounds=(0, 1))
            if abs(solution.x[index] - truth[index]) < 1 - 1e-6:
                identified.add(patient)
    return identified
