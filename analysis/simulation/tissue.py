"""One simulated slide: tumour nests with an invasive border, in stroma with lymphoid follicles."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from nicheboard.analysis.core.arrays import BoolArray, FloatArray, IntArray

CELL_TYPES = (
    "Tumour", "Cycling tumour", "Fibroblast", "Endothelial",
    "Macrophage", "CD8 T", "CD4 T", "B cell",
)  # fmt: skip
# The proportion of each cell type in each planted neighbourhood.
NEIGHBOURHOODS = {
    "Tumour nest": (0.86, 0.07, 0.02, 0.01, 0.02, 0.01, 0.01, 0.00),
    "Invasive border": (0.12, 0.46, 0.05, 0.01, 0.28, 0.06, 0.02, 0.00),
    "Stroma": (0.01, 0.00, 0.72, 0.14, 0.07, 0.02, 0.03, 0.01),
    "Inflamed stroma": (0.01, 0.00, 0.14, 0.04, 0.09, 0.45, 0.24, 0.03),
    "Lymphoid follicle": (0.00, 0.00, 0.02, 0.01, 0.02, 0.03, 0.14, 0.78),
}
NEST, BORDER, STROMA, INFLAMED, FOLLICLE = range(len(NEIGHBOURHOODS))

# Lengths are in micrometres.
_SITE_SPACING = 10.0
_FIELD_WAVELENGTH = 520.0
_FOLLICLE_RADIUS = 65.0

_BORDER_PROPORTION = 0.16
_WAVE_COUNT = 12
# Cells occupy this proportion of the candidate sites, with a relative density by neighbourhood.
_SITE_OCCUPANCY = 0.72
_RELATIVE_DENSITIES = np.array([0.9, 0.85, 0.6, 0.8, 1.0])


class SimulatedSlide(NamedTuple):
    """(cells, 2) positions in micrometres, and indices into `NEIGHBOURHOODS` and `CELL_TYPES`."""

    positions: FloatArray
    neighbourhoods: IntArray
    cell_types: IntArray


def simulate_slide(
    cell_count: int, tumour_proportion: float, immune_activity: float, rng: np.random.Generator
) -> SimulatedSlide:
    """Simulate a round tissue core.

    `immune_activity`, from 0 to 1, sets how much of the stroma is inflamed or holds follicles.
    """
    sites = _generate_sites(int(cell_count / _SITE_OCCUPANCY) + 1, rng)
    tumour_field = _generate_random_field(sites, rng)
    inflammation_field = _generate_random_field(sites, rng)
    neighbourhood_of_site = np.full(len(sites), STROMA)
    neighbourhood_of_site[inflammation_field > 1 - 0.6 * immune_activity] = INFLAMED
    tumour_free_sites = np.flatnonzero(tumour_field < 0.25)
    is_follicle = _sample_follicles(sites, tumour_free_sites, 0.24 * immune_activity**2, rng)
    neighbourhood_of_site[is_follicle] = FOLLICLE
    neighbourhood_of_site[tumour_field > 1 - tumour_proportion - _BORDER_PROPORTION] = BORDER
    neighbourhood_of_site[tumour_field > 1 - tumour_proportion] = NEST

    sort_keys = rng.random(len(sites)) / _RELATIVE_DENSITIES[neighbourhood_of_site]
    occupied_sites = np.sort(np.argsort(sort_keys)[:cell_count])
    neighbourhoods = neighbourhood_of_site[occupied_sites]
    type_boundaries = np.cumsum(list(NEIGHBOURHOODS.values()), axis=1)[:, :-1]
    cell_types = (rng.random(cell_count)[:, None] > type_boundaries[neighbourhoods]).sum(axis=1)
    return SimulatedSlide(sites[occupied_sites], neighbourhoods, cell_types)


def _generate_sites(site_count: int, rng: np.random.Generator) -> FloatArray:
    """Fill a disc with a jittered Fibonacci lattice, so that cells seldom overlap."""
    indices = np.arange(site_count) + 0.5
    radii = _SITE_SPACING * np.sqrt(indices / np.pi)
    angles = indices * np.pi * (3 - np.sqrt(5))  # multiples of the golden angle
    sites = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    sites += rng.normal(0, 0.25 * _SITE_SPACING, sites.shape)
    return np.asarray(sites - sites.min(axis=0))


def _generate_random_field(sites: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return each site's quantile in a smooth random field, which is a sum of plane waves."""
    directions = rng.uniform(0, 2 * np.pi, _WAVE_COUNT)
    wavenumbers = 2 * np.pi / _FIELD_WAVELENGTH * rng.uniform(0.6, 1.6, _WAVE_COUNT)
    wave_vectors = wavenumbers * np.stack([np.cos(directions), np.sin(directions)])
    phases = rng.uniform(0, 2 * np.pi, _WAVE_COUNT)
    field = np.cos(sites @ wave_vectors + phases).sum(axis=1)
    return np.asarray(field.argsort().argsort() / len(sites))


def _sample_follicles(
    sites: FloatArray, candidate_centres: IntArray, proportion: float, rng: np.random.Generator
) -> BoolArray:
    """Return a mask of random discs that cover about `proportion` of `sites`."""
    sites_per_follicle = np.pi * (_FOLLICLE_RADIUS / _SITE_SPACING) ** 2
    # Adding a uniform draw rounds the expected count without bias.
    follicle_count = int(proportion * len(sites) / sites_per_follicle + rng.random())
    follicle_count = min(follicle_count, len(candidate_centres))
    if not follicle_count:
        return np.zeros(len(sites), bool)
    centres = sites[rng.choice(candidate_centres, follicle_count, replace=False)]
    distances, nearest_centres = KDTree(centres).query(sites)
    radii = _FOLLICLE_RADIUS * rng.uniform(0.85, 1.2, follicle_count)
    return np.asarray(distances < radii[nearest_centres])
