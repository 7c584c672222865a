"""Inference with a trained Cellohood encoder."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch

from nicheboard.analysis.config.stage_settings import TrainingSettings
from nicheboard.analysis.core.arrays import FloatArray, IntArray, iter_chunks

from ..device import map_with_thread_limits
from .bag_layout import EMPTY_SLOT, BagLayout, pack_bags
from .network import LATENT_WIDTH, CellohoodNetwork

_MIN_ROW_WIDTH = 32
_BATCH_CELLS = {"cpu": 2**11, "cuda": 2**16}


def load_network(
    encoder_weights: Mapping[str, FloatArray], feature_count: int, settings: TrainingSettings
) -> CellohoodNetwork:
    """Return a network with `encoder_weights`. Its decoder is untrained."""
    with torch.random.fork_rng(devices=[]):
        network = CellohoodNetwork(feature_count, settings)
    network.load_encoder_weights(encoder_weights)
    return network


def embed_cells(
    network: CellohoodNetwork, features: FloatArray, bag_of_cell: IntArray
) -> FloatArray:
    """Return the (cells, LATENT_WIDTH) embedding. Every bag is encoded whole, however large."""
    device = next(network.parameters()).device
    feature_tensor = torch.from_numpy(features)
    embedding = np.empty((len(features), LATENT_WIDTH), np.float32)

    @torch.inference_mode()
    def embed_batch(layout: BagLayout) -> None:
        slot_features = feature_tensor[torch.from_numpy(layout.cell_of_slot)].to(device)
        bag_of_slot = torch.from_numpy(layout.bag_of_slot).to(device)
        slot_embedding = network.encode_cells(slot_features, bag_of_slot).cpu().numpy()
        is_occupied = layout.cell_of_slot != EMPTY_SLOT
        embedding[layout.cell_of_slot[is_occupied]] = slot_embedding[is_occupied]

    batches = list(_iter_batches(bag_of_cell, _BATCH_CELLS[device.type]))
    list(map_with_thread_limits(embed_batch, batches))
    return embedding


def _iter_batches(bag_of_cell: IntArray, slots_per_batch: int) -> Iterator[BagLayout]:
    """Yield layouts that together hold every bag once."""
    # Attention is quadratic in the row width, so the few large bags get separate, wider rows.
    rounded_sizes = 2 ** np.ceil(np.log2(np.bincount(bag_of_cell))).astype(int)
    row_width_of_bag = np.maximum(_MIN_ROW_WIDTH, rounded_sizes)
    for row_width in np.unique(row_width_of_bag).tolist():
        layout = pack_bags(bag_of_cell, np.flatnonzero(row_width_of_bag == row_width), row_width)
        for rows in iter_chunks(len(layout.cell_of_slot), max(1, slots_per_batch // row_width)):
            yield BagLayout(layout.cell_of_slot[rows], layout.bag_of_slot[rows])
