"""The stages of CellLENS: build the task, train the graph network, and cluster its embedding."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from nicheboard.analysis.clustering.centroids import relabel_by_size
from nicheboard.analysis.clustering.leiden import refine_clusters
from nicheboard.analysis.config.defaults import (
    DEFAULT_RESOLUTION,
    GRAPH_NEIGHBOUR_COUNT,
    LATENT_SAMPLE_SIZE,
    RESOLUTIONS,
    SPATIAL_NEIGHBOUR_COUNT,
)
from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.core.arrays import FloatArray, IntArray, sample_rows
from nicheboard.analysis.core.progress import Progress, RunStage
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.spatial.neighbours import find_nearest_cells
from nicheboard.analysis.storage.checkpoints import CheckpointStore, NamedArrays
from nicheboard.analysis.storage.populations import CellLensDiagnostics, PopulationArrays
from nicheboard.analysis.storage.run import TrainingLosses

from .evaluation import (
    compute_baseline_embeddings,
    compute_published_scores,
    compute_umap,
    standardise_embedding,
)
from .image_encoder import fit_image_features
from .inputs import (
    LeidenClusterer,
    build_convolution_matrix,
    compute_initial_labels,
    compute_neighbour_composition,
    find_graph_neighbours,
    project_to_correlation_space,
)
from .neighbour_sampler import NeighbourSampler
from .network import compute_composition_error
from .patches import ChannelMasks, PatchExtractor
from .replicates import CellLensTask, fit_embedding

_MAX_HELD_OUT_CELLS = 20_000


@dataclass(frozen=True)
class CellLensEstimator:
    """Fits CellLENS on `training_cells`, and assigns every cell of `cohort` to a population.

    Attributes:
        features: (cells, features) z-scores of all cells.
        channel_masks: the slides' images. Without them, no image encoder is trained.
    """

    cohort: Cohort
    features: FloatArray
    channel_masks: ChannelMasks | None
    training_cells: IntArray
    settings: RunSettings
    device: torch.device
    progress: Progress

    def fit(
        self, checkpoints: CheckpointStore
    ) -> tuple[PopulationArrays, CellLensDiagnostics, TrainingLosses]:
        """Return the populations, with the diagnostics and losses of the training."""
        network_arrays = checkpoints.load_or_compute("network", self._fit_network)
        population_arrays = checkpoints.load_or_compute(
            "populations", lambda: self._find_populations(network_arrays)
        )
        embedding = network_arrays["embedding"].astype(np.float16)
        populations = PopulationArrays.from_arrays(
            population_arrays | {"embedding": embedding, "sample": self._sample_cells}
        )
        diagnostics = CellLensDiagnostics.model_validate_json(str(network_arrays["facts"]))
        losses = TrainingLosses(
            training=network_arrays["losses"].tolist(), held_out=float(network_arrays["held_out"])
        )
        return populations, diagnostics, losses

    def build_task(self) -> tuple[CellLensTask, float | None]:
        """Return the graph network's task, and the image encoder's error if there are images."""
        settings, seed = self.settings.celllens, self.settings.seed
        marker_points = self._marker_points
        self.progress.update(RunStage.FINDING_NEIGHBOURS, 0, 3)
        expression_neighbours = find_graph_neighbours(marker_points, self.device, settings.exact)
        samplers = [
            NeighbourSampler(self.features, build_convolution_matrix(expression_neighbours))
        ]
        self.progress.update(RunStage.FINDING_NEIGHBOURS, 1, 3)
        labels = self.cohort.cell_types
        if labels is None or len(self.cohort.cell_type_names) < 2:
            clusterer = self._build_clusterer(marker_points, self._sample_cells)
            labels = compute_initial_labels(clusterer, seed)
        self.progress.update(RunStage.FINDING_NEIGHBOURS, 2, 3)
        composition = compute_neighbour_composition(self._spatial_neighbours, labels)
        split = self._split_training_cells()

        image_features = None
        if self.channel_masks:
            extractor = PatchExtractor(self.cohort, self.channel_masks, settings)
            image_features = fit_image_features(
                extractor, composition, split, seed, self.device, self.progress
            )

        # As published, the spatial branch gets only the image features, and is absent without
        # them. By default it also gets the composition, and the image features are targets too.
        extra_targets = composition[:, :0]
        spatial_features = image_features.values if image_features else None
        if not settings.published:
            if image_features:
                extra_targets = standardise_embedding(image_features.values)
            spatial_features = np.hstack([composition, extra_targets])
        if spatial_features is not None:
            neighbours = self._spatial_neighbours[:, : GRAPH_NEIGHBOUR_COUNT + 1]
            samplers.append(
                NeighbourSampler(spatial_features, build_convolution_matrix(neighbours))
            )
        task = CellLensTask(samplers, labels, composition, extra_targets, *split)
        return task, image_features.composition_error if image_features else None

    @cached_property
    def _sample_cells(self) -> IntArray:
        """The training cells on which PCA and Leiden are fitted and the scores are computed."""
        max_cells, seed = self.settings.celllens.sample, self.settings.seed
        return self.training_cells[sample_rows(len(self.training_cells), max_cells, seed)]

    @cached_property
    def _spatial_neighbours(self) -> IntArray:
        return find_nearest_cells(self.cohort, SPATIAL_NEIGHBOUR_COUNT)

    @cached_property
    def _marker_points(self) -> FloatArray:
        return project_to_correlation_space(self.features, self._sample_cells)

    def _build_clusterer(self, points: FloatArray, sample_indices: IntArray) -> LeidenClusterer:
        return LeidenClusterer(points, sample_indices, self.device, self.settings.celllens.exact)

    def _split_training_cells(self) -> tuple[IntArray, IntArray]:
        """Return a random split of `training_cells` into trained-on and held-out cells."""
        cells = np.random.default_rng(self.settings.seed).permutation(self.training_cells)
        proportion = self.settings.celllens.training.held_out_proportion
        held_out_count = int(np.clip(proportion * len(cells), 1, _MAX_HELD_OUT_CELLS))
        return cells[held_out_count:], cells[:held_out_count]

    def _fit_network(self) -> NamedArrays:
        """Return the checkpoint of the training: embeddings, initial labels, losses and metrics."""
        task, image_error = self.build_task()
        settings, seed = self.settings.celllens, self.settings.seed
        result = fit_embedding(task, self._sample_cells, settings, seed, self.device, self.progress)
        held_out_composition = torch.from_numpy(task.composition[task.held_out_cells])
        mean_composition = held_out_composition.mean(dim=0)
        diagnostics = CellLensDiagnostics(
            initial_labels=task.composition.shape[1],
            from_types=task.labels is self.cohort.cell_types,
            channels=self.channel_masks.channels if self.channel_masks else (),
            label_accuracy=result.label_accuracy,
            composition_error=result.composition_error,
            image_error=image_error,
            constant_error=compute_composition_error(mean_composition, held_out_composition),
        )
        self.progress.report_notice(
            f"CellLENS used {'images' if self.channel_masks else 'no images'}. Held-out loss: "
            f"{result.held_out_loss:.3f}, with an accuracy of {result.label_accuracy:.1%} on the "
            f"{diagnostics.initial_labels} initial labels and an error of "
            f"{result.composition_error:.1%} in the neighbour composition."
        )
        return {
            "facts": np.array(diagnostics.model_dump_json()),
            "labels": np.asarray(task.labels),
            "embedding": result.embedding,
            "untrained": result.untrained_embedding,
            "losses": np.array(result.losses),
            "held_out": np.array(result.held_out_loss),
        }

    def _find_populations(self, network_arrays: NamedArrays) -> NamedArrays:
        """Cluster the embedding and the baselines. The keys are those of `PopulationArrays`."""
        settings, seed, sample = self.settings.celllens, self.settings.seed, self._sample_cells
        initial_labels = network_arrays["labels"]
        embedding, untrained = network_arrays["embedding"], network_arrays["untrained"]
        if settings.published:
            embedding, untrained = (
                standardise_embedding(embedding),
                standardise_embedding(untrained),
            )

        self.progress.update(RunStage.FINDING_POPULATIONS, 0, 3)
        clusterings = self._build_clusterer(embedding, sample).compute_labels(RESOLUTIONS, seed)
        refined = [
            relabel_by_size(refine_clusters(labels, initial_labels)) for labels in clusterings
        ]

        self.progress.update(RunStage.FINDING_POPULATIONS, 1, 3)
        sample_neighbours = self._spatial_neighbours[sample]
        composition = compute_neighbour_composition(sample_neighbours, initial_labels)
        baselines = [*compute_baseline_embeddings(self.features[sample], composition), untrained]
        baseline_labels = []
        # The marker baseline is clustered in correlation space, like the initial labels.
        for points in (self._marker_points[sample], *baselines[1:]):
            clusterer = self._build_clusterer(points, np.arange(len(points)))
            baseline_labels += clusterer.compute_labels([DEFAULT_RESOLUTION], seed)

        self.progress.update(RunStage.FINDING_POPULATIONS, 2, 3)
        umap_cells = sample[sample_rows(len(sample), LATENT_SAMPLE_SIZE, seed)]
        layouts = [
            compute_umap(points[umap_cells], seed, self.device)
            for points in (embedding, self._marker_points)
        ]
        scores = compute_published_scores(
            [embedding[sample], *baselines], settings, seed, self.device, self.progress
        )
        return {
            "labels": np.array(refined, np.uint16),
            "initial": initial_labels[sample],
            "surroundings": sample_neighbours,
            "baselines": np.column_stack(baseline_labels),
            "mapped": umap_cells,
            "maps": np.array(layouts),
            "scores": scores,
        }
