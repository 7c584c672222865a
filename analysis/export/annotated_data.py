"""Export a run's labels and embeddings as AnnData, following scverse conventions."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, csr_matrix

from nicheboard.analysis.config.colours import get_neighbourhood_colour
from nicheboard.analysis.config.defaults import LEVELS
from nicheboard.analysis.core.arrays import FloatArray, IntArray, build_categorical, join_columns
from nicheboard.analysis.core.atomic_files import write_private_file
from nicheboard.analysis.core.errors import InputError, MissingDataError
from nicheboard.analysis.readers.cells.source import OBS_NAME
from nicheboard.analysis.readers.tables.table import SIMULATED_ATTRIBUTE
from nicheboard.analysis.results.clustering import CellClustering
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.storage.study import Study

if TYPE_CHECKING:
    from anndata import AnnData

_POSITION_RELATIVE_TOLERANCE = 1e-6


def to_anndata(study: Study | str | os.PathLike[str], **selection: object) -> AnnData:
    """Return the cells of `study` in input order. The keywords are fields of `Selection`."""
    return _build_anndata(AnalysisContext.from_fields(study, selection))


def annotate(cells: AnnData, study: Study | str | os.PathLike[str], **selection: object) -> None:
    """Add the labels and the embedding of `study`, in place, to the AnnData that it was run on.

    Cells are matched by name, so `cells` may have been subset or reordered since. The keywords
    are fields of `Selection`.
    """
    context = AnalysisContext.from_fields(study, selection)
    _add_results(cells, context, _match_cells(cells, context.study))


def save_anndata(context: AnalysisContext, path: Path) -> None:
    """Save the cells and their results as the .h5ad file `path`."""
    if path.suffix.lower() != ".h5ad" or path.is_dir():
        raise InputError(f"{path}: the cells are saved as a file that ends in .h5ad.")
    with write_private_file(path) as temporary_path, temporary_path.open("w+b") as file:
        write_anndata(context, file)


def write_anndata(context: AnalysisContext, file: BinaryIO) -> None:
    """Write the cells and their results to `file`, which must be open for reading and writing."""
    import anndata
    import h5py

    with h5py.File(file, "w") as root:
        anndata.io.write_elem(root, "/", _build_anndata(context))


def _build_anndata(context: AnalysisContext) -> AnnData:
    from anndata import AnnData  # imported lazily, as that takes a second

    cohort = context.study.cohort
    cell_indices = np.argsort(cohort.input_rows)
    expression: csr_matrix | FloatArray
    if isinstance(cohort.markers, csr_array):
        expression = csr_matrix(cohort.markers[cell_indices])
    else:
        expression = cohort.markers.take(cell_indices, axis=0)
    cells = AnnData(
        expression,
        _build_obs(context.study, cell_indices),
        pd.DataFrame(index=pd.Index(cohort.marker_names, dtype=object)),
        obsm={"spatial": cohort.positions[cell_indices]},
        uns={SIMULATED_ATTRIBUTE: True} if cohort.simulated else {},
    )
    cells.var["in_run"] = cells.var_names.isin(context.run.manifest.markers)
    _add_results(cells, context, cell_indices)
    return cells


def _build_obs(study: Study, cell_indices: IntArray) -> pd.DataFrame:
    """Return the ids, cell types and annotations of all cells, in input order."""
    cohort, annotations = study.cohort, study.annotations
    obs = cohort.get_cell_owners(cell_indices)
    if cohort.cell_types is not None:
        cell_types = cohort.cell_types[cell_indices]
        obs["cell_type"] = build_categorical(cell_types, cohort.cell_type_names)

    obs_names = _find_obs_names(annotations)
    if obs_names is not None:
        annotations = annotations.drop(columns=OBS_NAME)
    text_columns = annotations.select_dtypes(["string", object]).columns
    for dtype in (object, "category"):  # in two steps, so that the categories have object dtype
        annotations = annotations.astype(dict.fromkeys(text_columns, dtype))
    # In HDF5, a slash in a name would start a group.
    obs = join_columns(obs, annotations.rename(columns=lambda name: name.replace("/", "|")))
    return obs.set_axis(obs.index.astype(str) if obs_names is None else obs_names)


def _add_results(cells: AnnData, context: AnalysisContext, cell_indices: IntArray) -> None:
    """Add labels, embeddings and run parameters. `cell_indices` locates `cells` in the cohort."""
    run, unit, cohort = context.run, context.selection.unit, context.study.cohort
    clusterings: dict[str, CellClustering] = {"neighbourhood": context.neighbourhoods}
    for level in LEVELS:
        clusterings[f"neighbourhood_level_{level}"] = context.with_level(level).neighbourhoods
    obsm = {}
    if run.populations:
        clusterings["population"] = context.populations
        obsm["X_celllens"] = run.populations.embedding[cell_indices].astype(np.float32)
    obsm["X_nicheboard"] = run.get_embedding(unit, cell_indices, slice(None)).astype(np.float32)

    obs: dict[str, Any] = {}
    uns: dict[str, Any] = {}
    for key, clustering in clusterings.items():
        labels = clustering.cell_labels[cell_indices].astype(np.int32)
        colours = [get_neighbourhood_colour(index) for index in range(clustering.cluster_count)]
        obs[key] = build_categorical(labels, clustering.names)
        uns[f"{key}_colors"] = np.array(colours, object)
    classes = context.neighbourhoods.classes
    if not classes.categories.empty:
        obs["neighbourhood_class"] = classes.take(obs["neighbourhood"].codes)
    with suppress(MissingDataError):  # too few slides for groups
        slide_groups = pd.Categorical(context.slide_groups.reindex(cohort.slides.index))
        obs["slide_group"] = slide_groups.take(cohort.slide_of_cell[cell_indices])
    obs["bag"] = run.bag_of_cell[cell_indices] + 1
    uns["nicheboard"] = _describe_run(context)

    # `cells` is modified last, so that an error leaves the user's AnnData unchanged.
    cells.obsm.update(obsm)
    cells.obs = _get_obs(cells).assign(**obs)
    cells.uns.update(uns)


def _describe_run(context: AnalysisContext) -> dict[str, Any]:
    manifest, unit = context.run.manifest, context.selection.unit
    return {
        "run": manifest.id,
        "params": {"unit": unit, "level": context.selection.level, "k": context.k},
        "level_dimensions": {
            str(level): summary.dimensions for level, summary in manifest.levels[unit].items()
        },
        "variance_ratio": np.array(manifest.explained[unit]),
    }


def _match_cells(cells: AnnData, study: Study) -> IntArray:
    """Return the index in the cohort of each of `cells`, matched by name or else by order.

    Names may be mere row numbers, so a match counts only if the positions agree too.
    """
    cohort = study.cohort
    study_names = _find_obs_names(study.annotations)
    if study_names is None:
        study_names = pd.RangeIndex(len(cohort)).astype(str)
    candidate_rows = []
    rows_by_name = study_names.get_indexer(cells.obs_names)
    if (rows_by_name >= 0).all():
        candidate_rows.append(rows_by_name)
    if len(cells) == len(cohort):
        candidate_rows.append(np.arange(len(cohort)))
    for input_rows in candidate_rows:
        cell_indices = np.argsort(cohort.input_rows)[input_rows]
        if _has_positions(cells, cohort.positions[cell_indices]):
            return cell_indices
    raise InputError(
        f"These are not the cells of the study {study.name}: their positions agree neither by name "
        "nor in order. Pass the AnnData that was run, or use to_anndata."
    )


def _has_positions(cells: AnnData, positions: FloatArray) -> bool:
    """Return whether each axis of `positions` (cells, 2) is a column of `obsm` or of `obs`."""
    candidates = []
    for array in cells.obsm.values():
        if array.shape[1:] in ((2,), (3,)):
            candidates += list(np.asarray(array).T)
    candidates += list(_get_obs(cells).select_dtypes("number").to_numpy(float, na_value=np.nan).T)
    return all(
        any(np.allclose(column, axis, rtol=_POSITION_RELATIVE_TOLERANCE) for column in candidates)
        for axis in positions.T
    )


def _get_obs(cells: AnnData) -> pd.DataFrame:
    """Return `cells.obs`, loading it if the AnnData is lazy."""
    return cells.obs if isinstance(cells.obs, pd.DataFrame) else cells.obs.to_memory()


def _find_obs_names(annotations: pd.DataFrame) -> pd.Index | None:
    """Return the cell names of the input AnnData, if they are stored, complete and unique."""
    names = annotations.get(OBS_NAME)
    if names is None or names.hasnans or not names.is_unique:
        return None
    return pd.Index(names.to_numpy(object))
