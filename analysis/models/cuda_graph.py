"""Replay of a training step as one CUDA graph, as kernel launches dominate a small step's time."""

from collections.abc import Callable

import torch

_WARM_UP_STEPS = 3


def capture_cuda_graph(step: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """Return a function that is equivalent to `step`, and replays it as a graph on CUDA.

    Every call of `step` must run the same operations on the same tensors, and must not read a
    value on the host.
    """
    return _GraphedStep(step) if device.type == "cuda" else step


class _GraphedStep:
    """Runs the first calls eagerly, to allocate the optimiser's state, and captures the next."""

    def __init__(self, step: Callable[[], None]) -> None:
        self._step = step
        self._call_count = 0
        self._stream = torch.cuda.Stream()
        self._graph = torch.cuda.CUDAGraph()

    def __call__(self) -> None:
        self._call_count += 1
        if self._call_count <= _WARM_UP_STEPS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._step()
            torch.cuda.current_stream().wait_stream(self._stream)
            return
        if self._call_count == _WARM_UP_STEPS + 1:
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._step()
        self._graph.replay()
