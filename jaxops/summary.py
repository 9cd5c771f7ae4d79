"""TensorBoard summaries, from eager and from compiled code."""

from jaxops._src.summary.writer import SummaryWriter

__all__ = ["SummaryWriter"]
