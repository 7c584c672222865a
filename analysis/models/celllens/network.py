"""The graph convolutional network of CellLENS, with an expression and a spatial branch."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, l1_loss, mse_loss, relu

# Sums each cell's neighbours' values, weighted by the graph.
type Aggregate = Callable[[Tensor], Tensor]

_HIDDEN_WIDTH = 32
_EXPRESSION_WIDTH = 33
_SPATIAL_WIDTH = 11
_HEAD_WIDTH = 33


class BranchInput(NamedTuple):
    """A branch's features, with aggregations over the second hop (outer) and the first (inner)."""

    features: Tensor
    aggregate_outer: Aggregate
    aggregate_inner: Aggregate


class GraphBranch(nn.Module):
    """A dense layer followed by two graph convolutions."""

    def __init__(self, input_width: int, hidden_width: int, output_width: int) -> None:
        super().__init__()
        self.dense = nn.Linear(input_width, hidden_width)
        self.first_convolution = nn.Linear(hidden_width, hidden_width)
        self.second_convolution = nn.Linear(hidden_width, output_width)

    def forward(self, branch_input: BranchInput) -> tuple[Tensor, Tensor]:
        """Return the outputs of the first and the second convolution."""
        activations = relu(self.dense(branch_input.features))
        hidden = self.first_convolution(branch_input.aggregate_outer(activations))
        return hidden, self.second_convolution(branch_input.aggregate_inner(relu(hidden)))


class CellLensNetwork(nn.Module):
    """Predicts a cell's initial label, its neighbour composition and any extra targets.

    If `spatial_count` is 0, this is the published variant for data without images: one branch,
    whose first convolution is the embedding and whose second is the prediction.
    """

    def __init__(
        self,
        marker_count: int,
        spatial_count: int,
        label_count: int,
        extra_count: int,
        published: bool,
    ) -> None:
        super().__init__()
        self._target_widths = [label_count, label_count, extra_count]
        self._published = published
        output_width = sum(self._target_widths)
        self.branches = nn.ModuleList()
        self.head: nn.Module | None = None
        if not spatial_count:
            self.branches.append(GraphBranch(marker_count, _EXPRESSION_WIDTH, output_width))
            return
        self.branches.append(GraphBranch(marker_count, _HIDDEN_WIDTH, _EXPRESSION_WIDTH))
        self.branches.append(GraphBranch(spatial_count, _HIDDEN_WIDTH, _SPATIAL_WIDTH))
        self.head = nn.Sequential(
            nn.ReLU(),
            nn.Linear(_EXPRESSION_WIDTH + _SPATIAL_WIDTH, _HEAD_WIDTH),
            nn.ReLU(),
            nn.Linear(_HEAD_WIDTH, output_width),
        )

    def forward(self, inputs: Sequence[BranchInput]) -> tuple[Tensor, Tensor]:
        """Return the embedding and the prediction, from one input for each branch."""
        outputs = [
            branch(branch_input) for branch, branch_input in zip(self.branches, inputs, strict=True)
        ]
        if self.head is None:
            return cast(tuple[Tensor, Tensor], outputs[0])
        embedding = torch.cat([output for _, output in outputs], dim=-1)
        return embedding, self.head(embedding)

    def compute_loss(self, prediction: Tensor, target: Tensor, with_extra: bool = True) -> Tensor:
        """Return the loss for a `target` of one-hot labels, compositions and extra targets.

        The published loss is L1. Otherwise it is the cross-entropy of the labels and compositions,
        plus, if `with_extra`, the squared error of the extra targets.
        """
        if self._published:
            return l1_loss(prediction, target)
        label_logits, composition_logits, predicted_extra = prediction.split(
            self._target_widths, -1
        )
        labels, composition, extra = target.split(self._target_widths, -1)
        loss = cross_entropy(label_logits, labels) + cross_entropy(composition_logits, composition)
        if with_extra and extra.shape[-1]:
            return loss + mse_loss(predicted_extra, extra)
        return loss

    def compute_metrics(self, prediction: Tensor, target: Tensor) -> tuple[float, float]:
        """Return the accuracy of the predicted labels, and the composition error."""
        label_scores, predicted_composition, _ = prediction.split(self._target_widths, -1)
        labels, composition, _ = target.split(self._target_widths, -1)
        accuracy = (label_scores.argmax(dim=1) == labels.argmax(dim=1)).float().mean()
        if not self._published:
            predicted_composition = predicted_composition.softmax(dim=1)
        return float(accuracy), compute_composition_error(predicted_composition, composition)


def compute_composition_error(prediction: Tensor, target: Tensor) -> float:
    """Return the mean total variation distance between (cells, labels) proportions."""
    return float((prediction - target).abs().sum(dim=1).mean() / 2)
