"""The image encoder: a CNN that predicts a cell's neighbour composition from its image patch."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, l1_loss, mse_loss

from nicheboard.analysis.core.arrays import FloatArray, IntArray, iter_chunks
from nicheboard.analysis.core.progress import Progress, RunStage, SubtaskProgress

from ..trainer import BatchSource, ParameterGroup, build_with_seed, train_model
from .network import compute_composition_error
from .patches import PatchExtractor

# The output channels, kernel size and stride of each convolution.
_PUBLISHED_CONVOLUTIONS = (
    (16, 2, 2),
    (32, 3, 1),
    (64, 4, 2),
    (128, 2, 1),
    (256, 2, 1),
    (512, 2, 1),
)
_COMPACT_CONVOLUTIONS = ((8, 3, 2), (16, 3, 2), (32, 3, 2))
_PUBLISHED_DENSE_WIDTHS = (1_024, 512, 128)
_COMPACT_DENSE_WIDTHS = (64, 16)
_INPUT_CHANNEL_COUNT = 2
_TEXTURE_STATISTIC_COUNT = 3 * _INPUT_CHANNEL_COUNT
_CHUNK_PIXELS = 2**21


class ImageEncoder(nn.Module):
    """The published network, or a compact one that also predicts the patch's texture statistics.

    Without that auxiliary target, the features would retain only what predicts the composition.
    """

    def __init__(self, patch_size: int, label_count: int, published: bool) -> None:
        super().__init__()
        convolutions = _PUBLISHED_CONVOLUTIONS if published else _COMPACT_CONVOLUTIONS
        layers: list[nn.Module] = []
        input_channels = _INPUT_CHANNEL_COUNT
        for index, (output_channels, kernel_size, stride) in enumerate(convolutions):
            layers += [nn.Conv2d(input_channels, output_channels, kernel_size, stride), nn.ReLU()]
            if published and index < len(convolutions) - 1:
                layers.append(nn.MaxPool2d(2))
            input_channels = output_channels
        layers.append(nn.Flatten())

        example_patch = torch.zeros(1, _INPUT_CHANNEL_COUNT, patch_size, patch_size)
        width = nn.Sequential(*layers)(example_patch).shape[1]
        for next_width in _PUBLISHED_DENSE_WIDTHS if published else _COMPACT_DENSE_WIDTHS:
            layers += [nn.Linear(width, next_width), nn.ReLU()]
            width = next_width
        output_count = label_count if published else label_count + _TEXTURE_STATISTIC_COUNT
        self.feature_count = width
        # The features are taken before the last ReLU.
        self.features = nn.Sequential(*layers[:-1])
        self.head = nn.Sequential(nn.ReLU(), nn.Linear(width, output_count))


@dataclass(frozen=True)
class ImageFeatures:
    """The encoder's (cells, features) output, and its composition error on held-out cells."""

    values: FloatArray
    composition_error: float


def fit_image_features(
    extractor: PatchExtractor,
    composition: FloatArray,
    split: tuple[IntArray, IntArray],
    seed: int,
    device: torch.device,
    progress: Progress,
) -> ImageFeatures:
    """Train an encoder to predict the (cells, labels) `composition`, and encode all cells.

    `split` is the training cells and the held-out cells.
    """
    settings = extractor.settings
    training_cells, held_out_cells = split
    cell_count, label_count = composition.shape
    encoder = build_with_seed(
        seed, lambda: ImageEncoder(settings.patch, label_count, settings.published)
    ).to(device)
    chunk_cells = max(1, _CHUNK_PIXELS // settings.patch**2)
    rng = np.random.default_rng(seed)

    def load_patches(cells: IntArray) -> Tensor:
        return torch.from_numpy(extractor.extract_patches(cells)).to(device).float()

    sample_texture = _compute_texture_statistics(load_patches(training_cells[:chunk_cells]))
    texture_mean = sample_texture.mean(dim=0)
    texture_deviation = sample_texture.std(dim=0, correction=0).clamp_min(1e-3)

    def fetch_batches(rows: Tensor) -> tuple[Tensor, Tensor]:
        cell_batches = training_cells[rows.numpy()]
        patches = np.stack([extractor.extract_patches(cells, rng) for cells in cell_batches])
        return torch.from_numpy(patches), torch.from_numpy(composition[cell_batches])

    def compute_loss(patches: Tensor, target: Tensor) -> Tensor:
        pixels = patches.float()
        output = encoder.head(encoder.features(pixels))
        if settings.published:
            return l1_loss(output, target)
        texture = (_compute_texture_statistics(pixels) - texture_mean) / texture_deviation
        composition_loss = cross_entropy(output[:, :label_count], target)
        return composition_loss + mse_loss(output[:, label_count:], texture)

    batches_per_fetch = max(1, chunk_cells // settings.encoder.batch_rows)
    train_model(
        [ParameterGroup(encoder)],
        compute_loss,
        BatchSource(len(training_cells), fetch_batches, batches_per_fetch),
        settings.encoder,
        seed,
        SubtaskProgress(progress, RunStage.TRAINING_ON_IMAGES),
    )

    features = np.empty((cell_count, encoder.feature_count), np.float32)
    with torch.inference_mode():
        for rows in iter_chunks(cell_count, chunk_cells):
            progress.update(RunStage.ENCODING_IMAGES, rows.start, cell_count)
            patches = load_patches(np.arange(rows.start, rows.stop))
            features[rows] = encoder.features(patches).cpu().numpy()
        held_out_features = torch.from_numpy(features[held_out_cells]).to(device)
        output = encoder.head(held_out_features)[:, :label_count].cpu()
    prediction = output if settings.published else output.softmax(dim=1)
    target = torch.from_numpy(composition[held_out_cells])
    return ImageFeatures(features, compute_composition_error(prediction, target))


def _compute_texture_statistics(pixels: Tensor) -> Tensor:
    """Return each channel's coverage of the patch and of its centre, and its edge density."""
    margin = pixels.shape[-1] // 3
    coverage = pixels.mean(dim=(2, 3))
    central_coverage = pixels[..., margin:-margin, margin:-margin].mean(dim=(2, 3))
    edge_density = sum(pixels.diff(dim=axis).abs().mean(dim=(2, 3)) for axis in (2, 3))
    return torch.cat([coverage, central_coverage, edge_density / (coverage + 0.02)], dim=1)
