"""CUDA graphs. A GPU runs most of these networks' kernels faster than Python can launch them one by one."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

Backpropagation = Callable[[Tensor, Tensor], Tensor]  # fills the gradients for images and labels, and returns the loss


@dataclass(frozen=True)
class CapturedGraph:
    """A CUDA graph, and the static tensors that every replay of it reads and writes."""

    graph: torch.cuda.CUDAGraph
    images: Tensor
    labels: Tensor
    loss: Tensor
    gradients: list[Tensor | None]


class GraphedBackpropagation:
    """An equivalent of `backpropagate` that replays one captured CUDA graph for each batch size.

    A replay runs no Python code, so `backpropagate` must launch the same kernels each time and generate its random
    numbers on the GPU. The loss and the gradients are valid until the next call.
    """

    def __init__(self, backpropagate: Backpropagation, parameters: Iterable[Tensor]) -> None:
        self._backpropagate, self._parameters = backpropagate, list(parameters)
        self._warm_batch_sizes: set[int] = set()
        self._graphs: dict[int, CapturedGraph] = {}
        self._memory_pool = torch.cuda.graph_pool_handle()

    def __call__(self, images: Tensor, labels: Tensor) -> Tensor:
        batch_size = len(images)
        if batch_size not in self._warm_batch_sizes:  # libraries initialize on the first call, which cannot be captured
            self._warm_batch_sizes.add(batch_size)
            return self._backpropagate(images, labels)
        if batch_size not in self._graphs:
            self._graphs[batch_size] = self._capture_graph(images.clone(), labels.clone())
        captured = self._graphs[batch_size]
        captured.images.copy_(images)
        captured.labels.copy_(labels)
        captured.graph.replay()
        for parameter, gradient in zip(self._parameters, captured.gradients, strict=True):
            parameter.grad = gradient
        return captured.loss

    def _capture_graph(self, images: Tensor, labels: Tensor) -> CapturedGraph:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self._memory_pool):
            loss = self._backpropagate(images, labels)
        return CapturedGraph(graph, images, labels, loss, [parameter.grad for parameter in self._parameters])
