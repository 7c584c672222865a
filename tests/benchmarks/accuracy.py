"""Score neighbourhoods against annotated regions, beside the baselines and the peer methods.

    python tests/benchmarks/accuracy.py REGIONS [--cohort CELLS] [--peers PYTHON] [--only NAME ...]

Each subdirectory of REGIONS, named TISSUE_SECTION, holds `cells.parquet` and a `truth.parquet` with
a `region` for each row. Every method runs with its defaults at level 75, and is given only k.
Scores are computed per slide on the labelled cells, and averaged over slides and seeds, then over a
tissue's sections, then over tissues. For `--cohort`, only the agreement between seeds is computed.
PYTHON is the interpreter of the environment that `peers.py` describes.
"""

import argparse
import tempfile
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from peers import run_peer
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from nicheboard.analysis import InputError, Progress, run, table
from nicheboard.analysis.clustering.centroids import assign_to_centroids, fit_centroids
from nicheboard.analysis.models.model_input import ModelInput, select_model_source
from nicheboard.analysis.models.plda import compute_level_dimensions
from nicheboard.analysis.preprocessing.expression import MarkerExpression
from nicheboard.analysis.spatial.bags import Bags
from nicheboard.analysis.spatial.smoothers import average_within_radius
from nicheboard.analysis.spatial.tissue_graph import TissueGraph

SEEDS = (0, 1, 2)
COHORT_K = 10
PAPER_EPOCHS = 20
# One negligible step leaves the encoder as initialised, which is a rotation of its input.
UNTRAINED = {"steps": 1, "repeats": 1, "learning_rate": 1e-30}


def iter_run_labels(cells, k, **options):
    """Yield each seed's labels, in the order of the input rows."""
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as directory:
            study = run(cells, directory, progress=Progress(), seed=seed, **options)
            yield pd.factorize(table(study, "cells", k=k)["neighbourhood"])[0]


def iter_paper_labels(cells, k):
    settings = {"training": {"epochs": PAPER_EPOCHS}, "scan": {"min_k": k, "max_k": k}}
    return iter_run_labels(cells, k, preset="paper", **settings)


def prepare_model_input(cells):
    """Return the cohort, its bags, and the z-scores that the network would receive."""
    with tempfile.TemporaryDirectory() as directory:
        study = run(cells, directory, progress=Progress(), method="mean", scan={"max_k": 2})
        cohort, stored_run = study.cohort, study.read_run()
        manifest = stored_run.manifest
        expression = MarkerExpression(manifest.markers, stored_run.expression, manifest.transform)
        source = select_model_source(cohort, expression, manifest.settings, Progress())
        model_input = ModelInput(cohort, source, manifest.settings, stored_run.model)
        bags = Bags(stored_run.bag_of_cell, manifest.bag_threshold)
        return cohort, bags, model_input.compute_features(np.arange(len(cohort)))


def iter_smoothed_input_labels(cells, k):
    """Run the published stages without the network: smoothing, PLDA and k-means."""
    cohort, bags, features = prepare_model_input(cells)
    coordinates = TissueGraph(cohort, bags, np.arange(len(cohort))).coordinates
    smoothed = average_within_radius(features, coordinates, bags.threshold)
    vectors, singular_values, _ = np.linalg.svd(
        smoothed - smoothed.mean(axis=0), full_matrices=False
    )
    explained_variance = singular_values**2 / np.sum(singular_values**2)
    points = (vectors * singular_values)[:, : compute_level_dimensions(explained_variance)[75]]
    input_order = np.argsort(cohort.input_rows)
    for seed in SEEDS:
        yield assign_to_centroids(points, fit_centroids(points, k, seed))[input_order]


def compute_peer_labels(name, python, cells, k):
    cohort, _, features = prepare_model_input(cells)
    labels, _ = run_peer(python, name, features, cohort.positions, cohort.slide_of_cell, k, SEEDS)
    return labels[:, np.argsort(cohort.input_rows)]


def compute_macro_f1(regions, labels):
    """Match regions and clusters one to one, for the highest sum. An unmatched region scores 0."""
    counts = pd.crosstab(regions, labels).to_numpy()
    f1 = 2 * counts / (counts.sum(axis=1, keepdims=True) + counts.sum(axis=0))
    return f1[linear_sum_assignment(f1, maximize=True)].sum() / len(f1)


def compute_agreement(labellings):
    return np.mean([adjusted_rand_score(*pair) for pair in combinations(labellings, 2)])


METRICS = {
    "ARI": adjusted_rand_score,
    "AMI": adjusted_mutual_info_score,
    "macro-F1": compute_macro_f1,
}


def score_section(directory, method):
    """Return each metric of `method` on one section, and the agreement between its seeds."""
    cells_path = directory / "cells.parquet"
    regions = pd.read_parquet(directory / "truth.parquet")["region"]
    labellings = list(method(cells_path, regions.nunique()))
    regions_by_slide = regions.dropna().groupby(pd.read_parquet(cells_path)["slide"], observed=True)
    pairs = [
        (slide_regions.to_numpy(), labels[slide_regions.index])
        for _, slide_regions in regions_by_slide
        for labels in labellings
    ]
    scores = {name: np.mean([metric(*pair) for pair in pairs]) for name, metric in METRICS.items()}
    return scores | {"seeds agree": compute_agreement(labellings)}


def list_methods(peer_python):
    """Return, by name, functions from the cells and k to each seed's labels."""
    methods = {
        "Cellohood": iter_run_labels,
        "one replicate": partial(iter_run_labels, training={"repeats": 1}),
        "no context": partial(iter_run_labels, training={"surroundings_weight": 0}),
        "no network": partial(iter_run_labels, training=UNTRAINED),
        f"paper, {PAPER_EPOCHS} epochs": iter_paper_labels,
        "mean": partial(iter_run_labels, method="mean"),
        "composition": partial(iter_run_labels, method="composition"),
        "smoothed input": iter_smoothed_input_labels,
    }
    if peer_python:
        for name in ("CellCharter", "BANKSY"):
            methods[name] = partial(compute_peer_labels, name, peer_python)
    return methods


def print_summary(rows, cohort_agreement):
    tissue_means = pd.DataFrame(rows).groupby(["method", "tissue"], sort=False).mean()
    for metric, column in tissue_means.items():
        summary = column.unstack(sort=False)
        summary["mean"] = summary.mean(axis=1, skipna=False)
        if metric == "seeds agree" and cohort_agreement:
            summary[f"cohort, k = {COHORT_K}"] = pd.Series(cohort_agreement)
        print(f"\n{metric}\n{summary.to_string(float_format='{:.3f}'.format, na_rep='-')}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("regions", type=Path)
    parser.add_argument("--cohort", type=Path)
    parser.add_argument("--peers")
    parser.add_argument("--only", nargs="+", help="prefixes of the names of the methods to run")
    options = parser.parse_args()

    rows, cohort_agreement = [], {}
    directories = sorted(path.parent for path in options.regions.glob("*/truth.parquet"))
    for name, method in list_methods(options.peers).items():
        if options.only and not name.startswith(tuple(options.only)):
            continue
        for directory in directories:
            try:
                scores = score_section(directory, method)
            except InputError as error:
                print(f"{name}, {directory.name}: {error}", flush=True)
                continue
            text = " ".join(f"{metric} {score:.3f}" for metric, score in scores.items())
            print(f"{name}, {directory.name}: {text}", flush=True)
            rows.append({"method": name, "tissue": directory.name.split("_")[0], **scores})
        if options.cohort and method is not iter_paper_labels:
            cohort_agreement[name] = compute_agreement(list(method(options.cohort, COHORT_K)))
            print(f"{name}, cohort: seeds agree {cohort_agreement[name]:.3f}", flush=True)
    print_summary(rows, cohort_agreement)


if __name__ == "__main__":
    main()
