"""Read and write the array formats of a study: .npy, safetensors and Parquet."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy
from numpy.typing import NDArray
from pyarrow.fs import LocalFileSystem
from scipy.sparse import csr_array

from nicheboard.analysis.core.arrays import Matrix

from .memory_maps import map_array

_SPARSE_PARTS = ("data", "indices", "indptr")


def read_tensors(path: Path) -> dict[str, NDArray[Any]]:
    """Read a safetensors file. The default backend would map it, and so risk SIGBUS."""
    return safetensors.numpy.load_file(path, backend="pread")


def write_tensors(path: Path, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Write a safetensors file, in row-major order: the library ignores an array's strides."""
    contiguous = {key: np.ascontiguousarray(array) for key, array in arrays.items()}
    path.write_bytes(safetensors.numpy.save(contiguous))


def read_parquet(path: Path) -> pd.DataFrame:
    """Read a Parquet file through Arrow's own file system.

    With a Python file object, which pandas passes by default, Arrow can abort the process at exit.
    """
    return pd.read_parquet(str(path), filesystem=LocalFileSystem())


def write_matrix(directory: Path, name: str, matrix: Matrix) -> None:
    """Store a dense matrix as NAME.npy, and a sparse one as its three CSR arrays."""
    if isinstance(matrix, csr_array):
        for part in _SPARSE_PARTS:
            np.save(directory / f"{name}.{part}.npy", getattr(matrix, part))
    else:
        np.save(directory / f"{name}.npy", np.ascontiguousarray(matrix))


def map_matrix(directory: Path, name: str, column_count: int) -> Matrix:
    """Memory-map the matrix `name` that `write_matrix` stored."""
    if (directory / f"{name}.npy").exists():
        return map_array(directory / f"{name}.npy")
    data, indices, row_offsets = (
        map_array(directory / f"{name}.{part}.npy") for part in _SPARSE_PARTS
    )
    # SciPy's loops trust the row offsets, so those must not change with the file.
    row_offsets = row_offsets.copy()
    return csr_array((data, indices, row_offsets), shape=(len(row_offsets) - 1, column_count))
