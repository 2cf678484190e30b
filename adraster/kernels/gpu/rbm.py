"""The host's side of rbm.cu: the operations of kernels.rbm.Loops, on a card."""

from collections.abc import Callable
from typing import Any

import numpy as np

from adraster.kernels.gpu.card import THREADS, Card, blocks

MACROS = {"COLUMNS": 32}


class GpuLoops:
    """Make and use it within one turn. A generator only gives keys to the kernels' own."""

    def __init__(self, card: Card) -> None:
        self._card, self.xp = card, card.xp
        self.upload, self.to_numpy = card.upload, card.xp.asnumpy
        self._layer = card.kernel("rbm.cu", "rbm_layer", **MACROS)
        self._sample = card.kernel("rbm.cu", "rbm_sample", **MACROS)
        self._clock = self.xp.zeros(1, np.uint64)
        self._no_bias = self.xp.zeros(1, np.float32)

    def layer(self, left: Any, right: Any, bias: Any, binary: bool, rng: Any = None) -> Any:
        out = self.xp.empty((len(left), right.shape[1]), np.float32)
        self._launch(out, left, right, self._no_bias if bias is None else bias, binary, rng)
        return out

    def add_product(self, out: Any, left: Any, right: Any) -> None:
        self._launch(out, left, right, out, False, None)

    def sampled(self, expected: Any, binary: bool, rng: np.random.Generator) -> Any:
        out = self.xp.empty(expected.shape, np.float32)
        drawing = np.int32(binary), _key(rng), self._clock
        arguments = (self.upload(expected), np.int64(out.size), *drawing, out)
        self._sample((blocks(out.size),), (THREADS,), arguments)
        return out

    def repeated(self, step: Callable[..., None]) -> Callable[..., None]:
        def with_new_random_numbers(*arguments: Any) -> None:
            step(*arguments)
            self._clock += 1

        return _Replayed(self.xp, with_new_random_numbers)

    def _launch(self, out: Any, left: Any, right: Any, bias: Any, binary: bool, rng: Any) -> None:
        (rows, depth), columns = left.shape, right.shape[1]
        tall, wide = (1, *bias.shape)[-2:]
        if (
            (len(right), out.shape) != (depth, (rows, columns))
            or tall not in (1, rows)
            or wide not in (1, columns)
        ):
            raise ValueError(f"Cannot add {left.shape} @ {right.shape} to {bias.shape}")
        arguments = (
            *map(self.upload, (left, right)),
            *map(np.int32, (rows, depth, columns)),
            self.upload(bias),
            *map(np.int32, (wide * (tall > 1), wide > 1, binary)),
            _key(rng),
            self._clock,
            out,
        )
        if out.size:
            grid = blocks(columns, MACROS["COLUMNS"]), blocks(rows, THREADS // MACROS["COLUMNS"])
            self._layer(grid, (THREADS,), arguments)


def _key(rng: np.random.Generator | None) -> np.uint64:
    return np.uint64(0) if rng is None else rng.integers(1, 2**64, dtype=np.uint64)


class _Replayed:
    """A step recorded as a CUDA graph, since Python takes longer to launch it than it runs."""

    def __init__(self, cupy: Any, step: Callable[..., None]) -> None:
        self._cupy, self._step = cupy, step
        self._arguments: list[Any] = []
        self._graph: Any = None
        # The graph keeps the addresses of the step's temporaries, so no one else may get them.
        self._pool = cupy.cuda.MemoryPool()

    def __call__(self, *arguments: Any) -> None:
        first = not self._arguments
        if first:
            shapes = (getattr(argument, "shape", ()) for argument in arguments)
            self._arguments = [self._cupy.empty(shape, np.float32) for shape in shapes]
        for held, argument in zip(self._arguments, arguments, strict=True):
            held[...] = argument
        if first:
            # Run plainly once, so that all compiling and loading is over before the recording.
            self._step(*self._arguments)
            self._record()
        else:
            self._graph.launch()

    def _record(self) -> None:
        stream = self._cupy.cuda.get_current_stream()
        with self._cupy.cuda.using_allocator(self._pool.malloc):
            stream.begin_capture()
            try:
                self._step(*self._arguments)
            finally:
                self._graph = stream.end_capture()
