"""Open untrusted HDF5 files and Zarr stores, and validate sparse matrices read from them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from nicheboard.analysis.core.errors import InputError

from ..archives import validate_unpacked_size


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    """Yield the root group of the HDF5 file at `path`.

    Raises:
        InputError: the file refers to other files, or its uncompressed data exceed the size limit.
    """
    import h5py  # Imported lazily, as most inputs are not HDF5.

    dataset_sizes: list[int] = []

    def find_external_link(name: str, link: object) -> str | None:
        """Return `name` if its data are in another file. Also record the size of a dataset."""
        if isinstance(link, h5py.ExternalLink):
            return name
        if isinstance(link, h5py.HardLink) and isinstance(item := file[name], h5py.Dataset):
            dataset_sizes.append(item.nbytes)
            return name if item.external or item.is_virtual else None
        return None

    with h5py.File(path, "r") as file:
        if name := file.visititems_links(find_external_link):
            raise InputError(
                f'{path.name}: its "{name}" is stored in another file. Save all data in one file.'
            )
        validate_unpacked_size(path.name, sum(dataset_sizes))
        yield file


def open_zarr(path: Path, source: str) -> Any:
    """Return the Zarr group at `path`. `source` names it in error messages.

    Raises:
        InputError: an array is pickled, or the uncompressed data exceed the size limit.
    """
    import zarr

    group = zarr.open_group(path, mode="r", use_consolidated=False)
    arrays = {
        name: member
        for name, member in group.members(max_depth=None)
        if isinstance(member, zarr.Array)
    }
    for name, array in arrays.items():
        if "pickle" in repr((array.filters, array.compressors)).lower():
            raise InputError(
                f'{source}: its "{name}" is pickled, and reading that could run arbitrary code. '
                "Write it again with anndata."
            )
    validate_unpacked_size(source, sum(array.nbytes for array in arrays.values()))
    return group


def to_validated_csr(values: Any) -> csr_array:
    """Convert the sparse matrix `values` to float32 CSR, rejecting NaN and infinite values.

    The indices are validated first, because SciPy can crash the process on corrupt ones.
    """
    if hasattr(values, "check_format"):
        values.check_format()
    matrix = csr_array(values.tocsr(), dtype=np.float32)
    if not np.isfinite(matrix.data).all():
        raise InputError("The sparse matrix holds NaN or infinite values. Replace them first.")
    return matrix
