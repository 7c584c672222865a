"""The Muon optimiser (Jordan et al. 2024): momentum, orthogonalised for each weight matrix.

`torch.optim.Muon` processes one matrix at a time and always in bfloat16, which many CPUs only
emulate. This version batches the matrices of each shape, in a dtype that is fast on the device.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.9
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_NEWTON_SCHULZ_STEPS = 5


class Muon:
    """Updates weight `matrices` in place from their gradients, orthogonalising in `dtype`."""

    def __init__(self, matrices: Iterable[Tensor], dtype: torch.dtype) -> None:
        matrices_by_shape = defaultdict(list)
        for matrix in matrices:
            matrices_by_shape[matrix.shape].append(matrix)
        self._dtype = dtype
        self._groups = list(matrices_by_shape.values())
        self._velocities = [torch.stack(group).detach().zero_() for group in self._groups]

    @torch.no_grad()
    def step(self, learning_rate: Tensor) -> None:
        """Take one step with Nesterov momentum."""
        for matrices, velocity in zip(self._groups, self._velocities, strict=True):
            gradient = torch.stack([matrix.grad for matrix in matrices if matrix.grad is not None])
            velocity.lerp_(gradient, 1 - _MOMENTUM)
            updates = _compute_orthogonal_factors(
                gradient.lerp_(velocity, _MOMENTUM).to(self._dtype)
            )
            # This scale gives the update Adam's typical size, so both share one learning rate.
            scale = 0.2 * max(velocity.shape[1:]) ** 0.5
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.addcmul_(update, learning_rate, value=-scale)


def _compute_orthogonal_factors(matrices: Tensor) -> Tensor:
    """Move the singular values of (count, rows, columns) `matrices` near 1, by Newton-Schulz."""
    if matrices.shape[1] > matrices.shape[2]:
        return _compute_orthogonal_factors(matrices.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-7)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        polynomial.diagonal(dim1=1, dim2=2).add_(linear)
        matrices = polynomial @ matrices
    return matrices
