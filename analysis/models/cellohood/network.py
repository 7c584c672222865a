"""The set transformer auto-encoder of Mozejko et al. 2025.

Tensors are (rows, slots, ...). A row holds one or more bags, and `bag_of_slot` (rows, slots) says
which slots belong together. Attention is masked between bags, so the layout does not change the
result.
"""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

from nicheboard.analysis.config.stage_settings import TrainingSettings
from nicheboard.analysis.core.arrays import FloatArray

from .bag_layout import EMPTY_SLOT

HEAD_COUNT = 4
HIDDEN_WIDTH = 128
FEED_FORWARD_WIDTH = 256
LATENT_WIDTH = 64
POSITION_COUNT = 64
_MASKED_LOGIT = -1e9


class TransformerLayer(nn.Module):
    """A transformer layer, preceded by a linear projection if the width changes."""

    def __init__(self, input_width: int, width: int, pre_norm: bool) -> None:
        super().__init__()
        attention_width = HEAD_COUNT * math.ceil(width / HEAD_COUNT)
        self.pre_norm = pre_norm
        self.input_projection = (
            nn.Identity() if input_width == width else nn.Linear(input_width, width)
        )
        self.query_key_value = nn.Linear(width, 3 * attention_width)
        self.attention_output = nn.Linear(attention_width, width)
        self.feed_forward_input = nn.Linear(width, FEED_FORWARD_WIDTH)
        self.feed_forward_output = nn.Linear(FEED_FORWARD_WIDTH, width)
        self.attention_norm = nn.LayerNorm(width)
        self.feed_forward_norm = nn.LayerNorm(width)

    def get_stored_modules(self) -> dict[str, nn.Module]:
        """Return the submodules by their keys in the study format."""
        return {
            "project": self.input_projection,
            "query_key_value": self.query_key_value,
            "mix": self.attention_output,
            "expand": self.feed_forward_input,
            "contract": self.feed_forward_output,
            "attention_norm": self.attention_norm,
            "feed_forward_norm": self.feed_forward_norm,
        }

    def forward(self, inputs: Tensor, attention_mask: Tensor) -> Tensor:
        """Transform (rows, slots, input_width) `inputs`, with an additive `attention_mask`."""
        hidden: Tensor = self.input_projection(inputs)
        if self.pre_norm:
            hidden = hidden + self._apply_attention(self.attention_norm(hidden), attention_mask)
            hidden = hidden + self._apply_feed_forward(self.feed_forward_norm(hidden))
        else:
            hidden = self.attention_norm(hidden + self._apply_attention(hidden, attention_mask))
            hidden = self.feed_forward_norm(hidden + self._apply_feed_forward(hidden))
        return hidden

    def _apply_attention(self, hidden: Tensor, attention_mask: Tensor) -> Tensor:
        # On rows this short the fused kernels are slower, and on CUDA they are not deterministic.
        projections = self.query_key_value(hidden).unflatten(-1, (3, HEAD_COUNT, -1))
        # Each is (rows, heads, slots, head width).
        query, key, value = projections.permute(2, 0, 3, 1, 4).contiguous()
        mask = attention_mask[:, None].to(key.dtype)
        logits = torch.add(mask, query @ key.mT, alpha=key.shape[-1] ** -0.5)
        head_outputs = logits.softmax(dim=-1) @ value
        output: Tensor = self.attention_output(head_outputs.transpose(1, 2).flatten(2))
        return output

    def _apply_feed_forward(self, hidden: Tensor) -> Tensor:
        # With 2-D input the layer's result is not a view, so the in-place ReLU needs no copy.
        activations = self.feed_forward_input(hidden.flatten(0, 1)).relu_()
        output: Tensor = self.feed_forward_output(activations)
        return output.view_as(hidden)


class CellohoodNetwork(nn.Module):
    """Encodes each cell in the context of its bag, and reconstructs the bag from their mean.

    With a `context_width`, a linear head also predicts a summary of the adjacent bags.
    """

    def __init__(
        self, feature_count: int, settings: TrainingSettings, context_width: int = 0
    ) -> None:
        super().__init__()
        self.settings = settings
        pre_norm = settings.pre_norm
        encoder_widths = [feature_count, HIDDEN_WIDTH, HIDDEN_WIDTH, LATENT_WIDTH]
        decoder_widths = [HIDDEN_WIDTH, HIDDEN_WIDTH, HIDDEN_WIDTH, feature_count]
        self.encoder = _build_layers(encoder_widths, pre_norm)
        self.sort_scorer = nn.Sequential(
            nn.Linear(LATENT_WIDTH, LATENT_WIDTH), nn.ReLU(), nn.Linear(LATENT_WIDTH, 1)
        )
        self.position_embedding = nn.Embedding(POSITION_COUNT, HIDDEN_WIDTH)
        self.decoder_input = nn.Linear(LATENT_WIDTH, HIDDEN_WIDTH)
        self.decoder = _build_layers(decoder_widths, pre_norm)
        # A post-norm layer ends in a LayerNorm, whose output cannot reach every z-score.
        self.decoder_output = nn.Identity() if pre_norm else nn.Linear(feature_count, feature_count)
        self.context_head = nn.Linear(LATENT_WIDTH, context_width) if context_width else None
        if self.context_head:
            nn.init.zeros_(self.context_head.weight)
            nn.init.zeros_(self.context_head.bias)
        if settings.anchored:
            _init_as_isometry(self.encoder, feature_count)

    def get_encoder_weights(self) -> dict[str, FloatArray]:
        """Return the encoder's parameters by their keys in the study format."""
        return {
            f"{module_key}.{name}": tensor.cpu().numpy()
            for module_key, module in self._iter_encoder_modules()
            for name, tensor in module.state_dict().items()
        }

    def load_encoder_weights(self, weights: Mapping[str, FloatArray]) -> None:
        """Set the encoder's parameters from the result of `get_encoder_weights`."""
        for module_key, module in self._iter_encoder_modules():
            names = module.state_dict().keys()
            state = {name: torch.tensor(weights[f"{module_key}.{name}"]) for name in names}
            module.load_state_dict(state)

    def encode_cells(self, features: Tensor, bag_of_slot: Tensor) -> Tensor:
        """Return the (rows, slots, LATENT_WIDTH) embedding of (rows, slots, features) cells."""
        return _apply_layers(self.encoder, features, _build_attention_mask(bag_of_slot))

    def compute_loss(
        self,
        features: Tensor,
        bag_of_slot: Tensor,
        context: Tensor | None = None,
        hard_sort: bool = False,
    ) -> Tensor:
        """Return the mean squared reconstruction error over the occupied slots.

        The error in predicting `context` from a bag's embedding contributes to the gradient, but
        not to the returned value.
        """
        mask = _build_attention_mask(bag_of_slot)
        embedding = _apply_layers(self.encoder, features, mask)
        bag_means = mask.softmax(dim=-1) @ embedding
        queries = self.decoder_input(bag_means) + self._embed_ranks(embedding, mask, hard_sort)
        reconstruction: Tensor = self.decoder_output(_apply_layers(self.decoder, queries, mask))
        loss = _compute_masked_error(reconstruction, features, bag_of_slot)
        if self.context_head is None or context is None:
            return loss
        context_loss = _compute_masked_error(self.context_head(bag_means), context, bag_of_slot)
        return loss + self.settings.context_weight * (context_loss - context_loss.detach())

    def _iter_encoder_modules(self) -> Iterator[tuple[str, nn.Module]]:
        for index, layer in enumerate(self.encoder):
            for key, module in cast(TransformerLayer, layer).get_stored_modules().items():
                yield f"{index}.{key}", module

    def _embed_ranks(self, embedding: Tensor, mask: Tensor, hard_sort: bool) -> Tensor:
        """Return for each cell the position embedding of its score's rank within its bag.

        The ranking is differentiable (SoftSort), unless `hard_sort`.
        """
        if self.settings.anchored:  # the sort's steep gradients would distort the embedding
            embedding = embedding.detach()
        with torch.autocast(embedding.device.type, enabled=False):  # bfloat16 scores often tie
            scores = self.sort_scorer(embedding.float()).squeeze(-1)
        slots = torch.arange(mask.shape[1], device=mask.device)
        first_slot_of_bag = mask.argmax(dim=-1)
        # Two stable sorts order the slots by bag, and within a bag by descending score.
        score_order = scores.argsort(dim=-1, descending=True, stable=True)
        bag_order = first_slot_of_bag.gather(1, score_order).argsort(dim=-1, stable=True)
        order = score_order.gather(1, bag_order)
        if hard_sort:
            permutation = (order[:, :, None] == slots).to(scores.dtype)
        else:
            score_gaps = (scores.gather(1, order)[:, :, None] - scores[:, None, :]).abs()
            permutation = (mask - score_gaps / self.settings.sort_temperature).softmax(dim=-1)
        # A product replaces the look-up, whose gradient is not deterministic on CUDA.
        ranks = (slots - first_slot_of_bag)[..., None] % POSITION_COUNT
        one_hot = (ranks == torch.arange(POSITION_COUNT, device=mask.device)).to(permutation.dtype)
        return torch.matmul(permutation.mT @ one_hot, self.position_embedding.weight)


def _build_layers(widths: list[int], pre_norm: bool) -> nn.ModuleList:
    return nn.ModuleList(
        TransformerLayer(input_width, width, pre_norm) for input_width, width in pairwise(widths)
    )


def _apply_layers(layers: nn.ModuleList, hidden: Tensor, attention_mask: Tensor) -> Tensor:
    for layer in layers:
        hidden = layer(hidden, attention_mask)
    return hidden


def _build_attention_mask(bag_of_slot: Tensor) -> Tensor:
    """Return (rows, slots, slots) additive logits that confine a softmax to each bag."""
    return (bag_of_slot[:, :, None] != bag_of_slot[:, None, :]) * _MASKED_LOGIT


def _compute_masked_error(prediction: Tensor, target: Tensor, bag_of_slot: Tensor) -> Tensor:
    """Return the mean squared error over the occupied slots."""
    is_occupied = bag_of_slot != EMPTY_SLOT
    slot_errors = (prediction.float() - target).square().mean(dim=-1)
    return (slot_errors * is_occupied).sum() / is_occupied.sum()


@torch.no_grad()
def _init_as_isometry(encoder: nn.ModuleList, feature_count: int) -> None:
    """Initialise a pre-norm `encoder` as a rotation of its input, which preserves distances.

    The reconstruction loss is invariant to stretching the latent space; PLDA and k-means are not.
    """
    previous_rotation = torch.eye(feature_count)
    for layer in (module for module in encoder if isinstance(module, TransformerLayer)):
        for residual_branch in (layer.attention_output, layer.feed_forward_output):
            for parameter in residual_branch.parameters():
                parameter.zero_()
        if isinstance(projection := layer.input_projection, nn.Linear):
            rotation = nn.init.orthogonal_(torch.empty(projection.out_features, feature_count))
            projection.weight.copy_(rotation @ previous_rotation.T)
            previous_rotation = rotation
