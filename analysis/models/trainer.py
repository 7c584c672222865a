"""The training loop that all networks share."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Final

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from nicheboard.analysis.config.stage_settings import TrainingSettings
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.core.progress import Progress, RunStage

from .cuda_graph import capture_cuda_graph
from .device import select_fast_dtype
from .muon import Muon

# The row index that pads a batch, as a CUDA graph needs all batches to have one size.
PADDING_ROW: Final = -1

_WARM_UP_PROPORTION = 0.05
_MAX_GRADIENT_NORM = 1.0
# Reading the loss synchronises with the GPU, so it is done only every few steps.
_STEPS_PER_LOSS_REPORT = 10


@dataclass(frozen=True)
class ParameterGroup:
    """A part of a network with its own optimiser settings.

    Attributes:
        learning_rate_scale: multiplies the learning rate.
        decay_to_init: like weight decay, but towards the initial weights instead of zero.
    """

    module: nn.Module
    learning_rate_scale: float = 1.0
    decay_to_init: float = 0.0


@dataclass(frozen=True)
class BatchSource:
    """A data set of `row_count` rows, from which several batches are fetched at once.

    Attributes:
        fetch_batches: maps (batches, batch size) row indices to tensors with those leading
            dimensions. The tensors may be on any device, so the data need not fit on a GPU.
    """

    row_count: int
    fetch_batches: Callable[[Tensor], Sequence[Tensor]]
    batches_per_fetch: int = 32


def build_with_seed[Network: nn.Module](seed: int, factory: Callable[[], Network]) -> Network:
    """Call `factory` with PyTorch's global generator seeded, and then restore the generator."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return factory()


def train_model(
    groups: Sequence[ParameterGroup],
    compute_loss: Callable[..., Tensor],
    batch_source: BatchSource,
    settings: TrainingSettings,
    seed: int,
    progress: Progress,
    use_cuda_graph: bool = True,
) -> list[float]:
    """Train the modules of `groups` in place, and return the loss of every step.

    `compute_loss` receives the tensors of one batch. A step of few, large kernels gains nothing
    from `use_cuda_graph`. Raises `InputError` if the loss stops being finite.
    """
    model = nn.ModuleList(group.module for group in groups)
    parameters = list(model.parameters())
    device = parameters[0].device
    dtype = select_fast_dtype(device) if settings.mixed_precision else torch.float32
    optimisers = [_GroupOptimiser(group, settings, dtype, device) for group in groups]
    step_count = settings.compute_step_count(batch_source.row_count)
    batches = _iter_batches(batch_source, settings.batch_rows, seed, device)

    # A step communicates only through these tensors, so that it can be replayed as a graph.
    batch = [tensor.clone() for tensor in next(batches)]
    learning_rate = torch.zeros((), device=device)
    last_loss = torch.zeros((), device=device)

    def run_step() -> None:
        is_mixed = dtype != torch.float32
        with torch.autocast(device.type, dtype, enabled=is_mixed, cache_enabled=False):
            loss = compute_loss(*batch)
        model.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM, foreach=True)
        for optimiser in optimisers:
            optimiser.step(learning_rate)
        last_loss.copy_(loss.detach())

    take_step = capture_cuda_graph(run_step, device) if use_cuda_graph else run_step
    losses: list[float] = []
    loss_buffer = torch.zeros(_STEPS_PER_LOSS_REPORT, device=device)
    for step in range(step_count):
        learning_rate.fill_(_compute_learning_rate(step, step_count, settings))
        take_step()
        loss_buffer[step % _STEPS_PER_LOSS_REPORT] = last_loss
        for tensor, next_tensor in zip(batch, next(batches), strict=True):
            tensor.copy_(next_tensor)
        progress.update(RunStage.TRAINING, step + 1, step_count)
        buffered_count = step + 1 - len(losses)
        if buffered_count == _STEPS_PER_LOSS_REPORT or step + 1 == step_count:
            new_losses = loss_buffer[:buffered_count].tolist()
            _validate_losses(new_losses, first_step=len(losses) + 1)
            progress.report_losses(new_losses)
            losses += new_losses
    return losses


class _GroupOptimiser:
    """Muon for a group's weight matrices, if `settings` select it, and Adam for the rest."""

    def __init__(
        self,
        group: ParameterGroup,
        settings: TrainingSettings,
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        self._group = group
        self._learning_rate = torch.zeros((), device=device)
        parameters = list(group.module.parameters())
        self._initial_values = {parameter: parameter.detach().clone() for parameter in parameters}
        matrices = _list_weight_matrices(group.module) if settings.optimiser == "muon" else []
        matrix_ids = {id(matrix) for matrix in matrices}
        self._muon = Muon(matrices, dtype)
        self._adam = _Adam([tensor for tensor in parameters if id(tensor) not in matrix_ids])

    def step(self, base_learning_rate: Tensor) -> None:
        torch.mul(base_learning_rate, self._group.learning_rate_scale, out=self._learning_rate)
        self._adam.step(self._learning_rate)
        self._muon.step(self._learning_rate)
        if self._group.decay_to_init:
            decay = self._group.decay_to_init * self._learning_rate
            for parameter, initial_value in self._initial_values.items():
                parameter.detach().lerp_(initial_value, decay)


class _Adam:
    """PyTorch's functional Adam. The first use of an `Optimizer` spends seconds on imports."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        # Each parameter with its first moment, second moment and step count.
        self._states = [
            (tensor, torch.zeros_like(tensor), torch.zeros_like(tensor), tensor.new_zeros(()))
            for tensor in parameters
        ]

    @torch.no_grad()
    def step(self, learning_rate: Tensor) -> None:
        states = [
            (parameter, parameter.grad, *state)
            for parameter, *state in self._states
            if parameter.grad is not None
        ]
        parameters, gradients, first_moments, second_moments, step_counts = map(
            list, zip(*states, strict=True)
        )
        adam(
            parameters,
            gradients,
            first_moments,
            second_moments,
            max_exp_avg_sqs=[],
            state_steps=step_counts,
            fused=True,
            lr=learning_rate,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            weight_decay=0,
            amsgrad=False,
            maximize=False,
        )


def _list_weight_matrices(module: nn.Module) -> list[Tensor]:
    """Return the weights of the linear layers in `module` that have several outputs."""
    return [
        layer.weight
        for layer in module.modules()
        if isinstance(layer, nn.Linear) and layer.out_features > 1
    ]


def _compute_learning_rate(step: int, step_count: int, settings: TrainingSettings) -> float:
    """Return a constant rate, or with `settings.decay` a linear warm-up and a linear decay to 0."""
    if not settings.decay:
        return settings.learning_rate
    warm_up_factor = min((step + 1) / (_WARM_UP_PROPORTION * step_count), 1)
    return settings.learning_rate * (warm_up_factor * (1 - step / step_count))


def _validate_losses(losses: Sequence[float], first_step: int) -> None:
    for step, loss in enumerate(losses, first_step):
        if not math.isfinite(loss):
            raise InputError(
                f"Training diverged: the loss was {'NaN' if math.isnan(loss) else 'infinite'} at "
                f"step {step:,}. Try another transform or another seed.",
                options=["transform", "seed"],
            )


def _iter_batches(
    source: BatchSource, max_batch_rows: int, seed: int, device: torch.device
) -> Iterator[tuple[Tensor, ...]]:
    """Yield equally sized batches for ever, in shuffled epochs. Each has 0 or 1 padding rows."""
    generator = torch.Generator().manual_seed(seed)
    batches_per_epoch = math.ceil(source.row_count / max_batch_rows)
    padding_count = -source.row_count % batches_per_epoch
    while True:
        order = torch.randperm(source.row_count, generator=generator)
        order = nn.functional.pad(order, (0, padding_count), value=PADDING_ROW)
        # The transpose spreads the padding over different batches.
        for rows in order.view(-1, batches_per_epoch).T.split(source.batches_per_fetch):
            tensors = [tensor.to(device) for tensor in source.fetch_batches(rows)]
            yield from zip(*tensors, strict=True)
