"""Read cells from AnnData: in memory, in an .h5ad file, or in a Zarr or SpatialData store."""

import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import MIN_GENE_PANEL_SIZE
from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.core.arrays import FloatArray, Matrix
from nicheboard.analysis.core.column_names import find_column, resolve_column_name
from nicheboard.analysis.core.errors import InputError, format_list
from nicheboard.analysis.core.progress import Progress

from ..column_roles import PIXEL_SIZE_NAMES, find_role_column
from ..directories import is_zarr_store
from ..identifiers import find_identifying_columns
from ..instruments.instrument import Instrument
from ..tables.read_errors import translate_read_errors, validate_input_path
from ..tables.table import (
    SIMULATED_ATTRIBUTE,
    ProgressCallback,
    validate_table_size,
    wrap_data_frame,
)
from .array_stores import open_hdf5, open_zarr, to_validated_csr
from .cell_table import CellTable, build_cell_table
from .measurements import Measurements
from .paired_measurements import select_features
from .position_columns import resolve_positions
from .source import OBS_NAME, SourceContents

# Normalised `obsm` keys of positions, in order of preference. For CosMx, squidpy and spatialdata-io
# store positions within each field of view in "spatial", so the whole-slide keys come first.
_WHOLE_SLIDE_KEYS = ("spatialfov", "global")
_POSITION_KEYS = (
    *_WHOLE_SLIDE_KEYS,
    *("spatial", "xspatial", "spatialcoords", "xyloc", "coordinates"),
)
_X_COLUMN, _Y_COLUMN = "spatial[0]", "spatial[1]"
_PIXEL_SIZE_COLUMN = "microns_per_pixel"
_RAW_LAYER = "raw"
# Space Ranger's spot_diameter_fullres spans about 65 µm, although a spot's capture area is 55 µm.
_SPOT_DIAMETER_MICROMETRES = 65
_READ_ERRORS = (KeyError, TypeError, ValueError, IndexError, AttributeError, RuntimeError)

# The top-level elements of an AnnData ("X", "obs", ...), which may not be loaded yet.
type _Root = Mapping[str, Any]


@dataclass(frozen=True)
class AnnDataSource:
    """A `CellSource` that loads only the elements it needs, and never modifies the AnnData.

    Attributes:
        source_name: the name to use in messages.
        open_root: returns a context manager that yields the top-level elements.
        load_element: loads one element into memory.
    """

    source_name: str
    open_root: Callable[[], AbstractContextManager[_Root]]
    load_element: Callable[[Any], Any] = anndata.io.read_elem

    def list_contents(self) -> SourceContents:
        """Return the `obs` columns, the layers and the `obsm` keys."""
        with self._open_validated_root() as root:
            return SourceContents(
                columns=tuple(self._read_obs(root).columns),
                layers=_list_layers(root),
                embeddings=tuple(root.get("obsm", ())),
            )

    def read_cells(
        self,
        default_slide_name: str,
        columns: ColumnOptions,
        report_progress: ProgressCallback,
        progress: Progress,
    ) -> CellTable:
        """Read all cells, as `CellSource.read_cells` describes."""
        with self._open_validated_root() as root:
            obs = self._read_obs(root)
            markers = self._read_markers(root, columns, progress)
            metadata = {
                key: self.load_element(root["uns"][key])
                for key in (SIMULATED_ATTRIBUTE, "spatialdata_attrs")
                if key in root.get("uns", ())
            }
            has_whole_slide_positions = find_column(_WHOLE_SLIDE_KEYS, list(root.get("obsm", ())))
            pixel_sizes = self._read_pixel_sizes(root)
            if len(obs) != markers.values.shape[0]:
                raise ValueError("its matrix and its obs differ in length")

        # SpatialData regions are separate slides, unless they share whole-slide positions.
        region_column = metadata.get("spatialdata_attrs", {}).get("region_key")
        if (
            has_whole_slide_positions
            or region_column not in obs
            or obs[region_column].nunique() < 2
        ):
            region_column = None
        library_column = _find_library_column(obs, pixel_sizes)
        if library_column and not find_column(PIXEL_SIZE_NAMES, obs.columns):
            obs[_PIXEL_SIZE_COLUMN] = obs[library_column].astype(str).map(pixel_sizes)
        instrument = _build_instrument(library_column, region_column, pixel_sizes)
        instrument, columns, edges = resolve_positions(instrument, list(obs.columns), columns)
        if not (columns.x or edges or find_role_column("x", obs.columns, instrument.roles)):
            raise InputError(
                f'{self.source_name}: the cells have no coordinates. Put them in obsm["spatial"], '
                f"or specify the x and y columns of obs. It has {format_list(obs, 20)}.",
                options=["x", "y"],
            )

        retained_columns = [*columns.keep, *filter(None, (columns.patient, columns.slide))]
        withheld_columns = find_identifying_columns(
            obs.columns, retained_columns, is_patient_table=False
        )
        file = wrap_data_frame(obs.drop(columns=withheld_columns), self.source_name)
        table = instrument.prepare_table(file.read_table())
        # A small X was often converted from an entire table, including its shapes and positions.
        may_be_table = not columns.embedding and len(markers.names) < MIN_GENE_PANEL_SIZE
        undeclared_markers = set(markers.names if may_be_table else ())
        cells = build_cell_table(
            table, default_slide_name, instrument, markers, undeclared_markers, columns, progress
        )
        return replace(
            cells,
            withheld_columns=tuple(withheld_columns),
            simulated=bool(metadata.get(SIMULATED_ATTRIBUTE)),
        )

    @contextmanager
    def _open_validated_root(self) -> Iterator[_Root]:
        """Yield the root if X is within the size limits. Read errors become `InputError`."""
        with (
            translate_read_errors(self.source_name, "AnnData", *_READ_ERRORS),
            warnings.catch_warnings(action="ignore"),  # anndata warns of harmless old layouts.
            self.open_root() as root,
        ):
            if (matrix := root.get("X")) is not None:
                # A sparse matrix on disk is a group, which has its shape as an attribute.
                shape = getattr(matrix, "attrs", {}).get("shape")
                if shape is None:
                    shape = getattr(matrix, "shape", (0, 0))
                validate_table_size(self.source_name, *shape)
            yield root

    def _read_obs(self, root: _Root) -> pd.DataFrame:
        """Return `obs`, with added columns for the cell names and for x and y from `obsm`."""
        stored_obs = pd.DataFrame(self.load_element(root["obs"])).rename(columns=str)
        obs = stored_obs.reset_index(drop=True).assign(**{OBS_NAME: stored_obs.index.astype(str)})
        if key := find_column(_POSITION_KEYS, list(root.get("obsm", ()))):
            positions = np.asarray(self.load_element(root["obsm"][key]))
            obs[[_X_COLUMN, _Y_COLUMN]] = positions[:, :2]
        return obs

    def _read_pixel_sizes(self, root: _Root) -> dict[str, float]:
        """Return µm per pixel for each Visium library, without loading its images."""
        libraries = root.get("uns", {}).get("spatial", {})
        sizes = {}
        for name in libraries if _is_group(libraries) else ():
            library = libraries[name]
            if _is_group(library) and "scalefactors" in library:
                factors = self.load_element(library["scalefactors"])
                if size := factors.get("microns_per_pixel"):
                    sizes[str(name)] = float(size)
                elif diameter := factors.get("spot_diameter_fullres"):
                    sizes[str(name)] = _SPOT_DIAMETER_MICROMETRES / float(diameter)
        return sizes

    def _read_markers(
        self, root: _Root, columns: ColumnOptions, progress: Progress
    ) -> Measurements:
        """Return the requested embedding or layer, or by default X."""
        if columns.embedding:
            return self._read_embedding(root, columns.embedding)
        group, element = self._select_layer(root, columns.layer)
        values = None if element is None else self.load_element(element)
        if values is None:
            cell_count = len(self.load_element(root["obs"]))
            return Measurements((), np.empty((cell_count, 0), np.float32))
        var = pd.DataFrame(self.load_element(group["var"]))
        features = Measurements(tuple(var.index.astype(str)), _to_float_matrix(values))
        feature_types = list(var["feature_types"]) if "feature_types" in var else [""] * len(var)
        return select_features(features, feature_types, columns.markers, self.source_name, progress)

    def _read_embedding(self, root: _Root, name: str) -> Measurements:
        obsm = root.get("obsm", {})
        key = resolve_column_name(name, list(obsm), f"{self.source_name}, obsm", "embedding")
        matrix = _to_float_matrix(self.load_element(obsm[key]))
        names = tuple(f"{key} {index + 1}" for index in range(matrix.shape[1]))
        return Measurements(names, matrix)

    def _select_layer(self, root: _Root, layer: str | None) -> tuple[_Root, Any]:
        """Return the group that holds the `var` of `layer`, and its matrix element or None."""
        layers = _list_layers(root)
        if not layer and root.get("X") is None and len(layers) == 1:
            layer = layers[0]
        if not layer:
            return root, root.get("X")
        layer = resolve_column_name(layer, layers, f"{self.source_name}, layers", "layer")
        if layer in root.get("layers", ()):
            return root, root["layers"][layer]
        return root[_RAW_LAYER], root[_RAW_LAYER]["X"]


def wrap_anndata(adata: anndata.AnnData, source_name: str) -> AnnDataSource:
    """Return a source for `adata`. A backed AnnData is first loaded into memory."""
    adata = adata.to_memory() if adata.isbacked else adata
    root = {key: getattr(adata, key) for key in ("X", "obs", "var", "obsm", "layers", "uns")}
    if adata.raw:
        root[_RAW_LAYER] = {"X": adata.raw.X, "var": adata.raw.var}
    return AnnDataSource(source_name, lambda: nullcontext(root), lambda element: element)


def open_anndata(path: Path) -> AnnDataSource:
    """Return a source for an .h5ad file, an AnnData in Zarr, or a SpatialData store's table."""
    validate_input_path(path)
    if path.is_file():
        return AnnDataSource(path.name, lambda: open_hdf5(path))
    table_path = path if (path / "obs").is_dir() else _find_spatialdata_table(path)
    return AnnDataSource(path.name, lambda: nullcontext(open_zarr(table_path, path.name)))


def _find_spatialdata_table(store: Path) -> Path:
    """Return the table named "table", or else the only table, of a SpatialData `store`."""
    tables = sorted(filter(is_zarr_store, store.glob("table*/*")))
    candidates = [table for table in tables if table.name == "table"] or tables
    if not candidates:
        raise InputError(
            f"{store.name}: the store has no table of cells. Add one, or export it as .h5ad."
        )
    if len(candidates) > 1:
        paths = format_list(table.relative_to(store.parent) for table in candidates)
        raise InputError(
            f"{store.name}: the store has several tables. Give the one to read: {paths}."
        )
    return candidates[0]


def _build_instrument(
    library_column: str | None, region_column: str | None, pixel_sizes: Mapping[str, float]
) -> Instrument:
    """Describe the `obs` table of one AnnData as an instrument's table."""
    roles: dict[str, tuple[str, ...]] = {"x": (_X_COLUMN,), "y": (_Y_COLUMN,)}
    if library_column:
        roles["slide"] = (library_column,)
    pixel_size = next(iter(pixel_sizes.values())) if len(pixel_sizes) == 1 else None
    return Instrument(
        "AnnData",
        roles=roles,
        fallback_roles={"slide": (region_column,)} if region_column else {},
        detect_pixel_size=lambda _: pixel_size,
    )


def _find_library_column(obs: pd.DataFrame, libraries: Collection[str]) -> str | None:
    """Return the column whose values are two or more of `libraries`, whatever its name."""
    if len(libraries) < 2:
        return None
    for name, column in obs.items():
        values = {str(value) for value in column.drop_duplicates()[: len(libraries) + 1]}
        if len(values) > 1 and values <= {*libraries}:
            return str(name)
    return None


def _list_layers(root: _Root) -> tuple[str, ...]:
    layers = tuple(root.get("layers", ()))
    return (*layers, _RAW_LAYER) if _is_group(root.get(_RAW_LAYER)) else layers


def _is_group(element: object) -> bool:
    """Return whether `element` is a dictionary, an HDF5 group or a Zarr group."""
    return hasattr(element, "keys")


def _to_float_matrix(values: Any) -> Matrix:
    """Return `values` as float32: CSR if sparse, and else an array with NaN for infinity."""
    if hasattr(values, "tocsr"):
        return to_validated_csr(values)
    # This must be a copy, because the cohort's rows are later permuted in place.
    array: FloatArray = np.array(values, np.float32, order="C")
    array[np.isinf(array)] = np.nan
    return array
