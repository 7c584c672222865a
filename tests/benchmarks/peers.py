"""Run CellCharter or BANKSY as their tutorials do. The other benchmarks call this.

It runs in a separate environment, without Nicheboard:

    python -m venv peers && peers/bin/pip install cellcharter==0.3.7 pybanksy==1.3.5

The input is a .npz of `features`, `positions` and `slides`. The output has (seeds, cells) `labels`,
and the `seconds` of the first seed, without imports and reading.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA


def run_peer(python, name, features, positions, slides, k, seeds):
    """Run this file with the interpreter `python`, and return the labels and the seconds."""
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "input.npz"), Path(directory, "output.npz")
        np.savez(input_path, features=features, positions=positions, slides=slides)
        command = [python, __file__, name, input_path, output_path, *map(str, (k, *seeds))]
        process = subprocess.run(command, capture_output=True, text=True, cwd=directory)
        if process.returncode:
            raise RuntimeError(process.stderr)
        with np.load(output_path) as arrays:
            return arrays["labels"], float(arrays["seconds"])


def reduce_features(features, max_components):
    if features.shape[1] <= max_components:
        return features
    return PCA(max_components, random_state=0).fit_transform(features)


# Each `load_` function does the imports, which are not timed. It returns a function that prepares
# the cells, which in turn returns a function from k and a seed to labels.


def load_cellcharter():
    """Three hops of a Delaunay graph, on 10 components, and a Gaussian mixture."""
    import cellcharter as cc
    import squidpy

    def prepare_cells(cells):
        cells.obsm["reduced"] = reduce_features(cells.X, 10)
        squidpy.gr.spatial_neighbors(
            cells, library_key="slide", coord_type="generic", delaunay=True
        )
        cc.gr.remove_long_links(cells)
        cc.gr.aggregate_neighbors(cells, n_layers=3, use_rep="reduced", sample_key="slide")

        def fit_labels(k, seed):
            trainer_params = {"accelerator": "cpu", "enable_progress_bar": False}
            model = cc.tl.Cluster(n_clusters=k, random_state=seed, trainer_params=trainer_params)
            model.fit(cells)
            return model.predict(cells).codes

        return fit_labels

    return prepare_cells


def load_banksy():
    """BANKSY's setting for domains, lambda = 0.8, per slide; then 20 components and k-means."""
    from banksy.embed_banksy import generate_banksy_matrix
    from banksy.initialize_banksy import initialize_banksy

    def embed_slide(cells):
        # BANKSY's z-scores overflow for a column that is constant on a slide, unless it is zero.
        cells.X = np.where(np.ptp(cells.X, axis=0) > 0, cells.X, 0).astype(float)
        plots = dict.fromkeys(["plt_edge_hist", "plt_nbr_weights", "plt_theta"], False)
        graphs = initialize_banksy(cells, ("x", "y", "spatial"), **plots)
        return generate_banksy_matrix(cells, graphs, [0.8], max_m=1, verbose=False)[1].X

    def prepare_cells(cells):
        rows_by_slide = cells.obs.groupby("slide", observed=True).indices.values()
        embedding = np.vstack([embed_slide(cells[rows].copy()) for rows in rows_by_slide])
        reduced = reduce_features(embedding, 20)
        return lambda k, seed: KMeans(k, n_init=10, random_state=seed).fit_predict(reduced)

    return prepare_cells


def main():
    loaders = {"CellCharter": load_cellcharter, "BANKSY": load_banksy}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=loaders)
    parser.add_argument("input_path")
    parser.add_argument("output_path")
    parser.add_argument("k", type=int)
    parser.add_argument("seeds", type=int, nargs="+")
    options = parser.parse_args()

    arrays = np.load(options.input_path)
    x, y = arrays["positions"].T
    columns = pd.DataFrame({"slide": pd.Categorical(arrays["slides"].astype(str)), "x": x, "y": y})
    cells = anndata.AnnData(arrays["features"], columns.rename(index=str))
    cells.obsm["spatial"] = arrays["positions"]
    prepare_cells = loaders[options.peer]()

    start = time.perf_counter()
    fit_labels = prepare_cells(cells)
    labels = [fit_labels(options.k, options.seeds[0])]
    seconds = time.perf_counter() - start
    labels += [fit_labels(options.k, seed) for seed in options.seeds[1:]]
    np.savez(options.output_path, labels=labels, seconds=seconds)


if __name__ == "__main__":
    main()
