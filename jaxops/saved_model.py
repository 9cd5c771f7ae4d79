"""TensorFlow's SavedModels and frozen graphs, to run, tune and save without TensorFlow."""

from jaxops._src.saved_model.model import Model, load, load_graph

__all__ = ["Model", "load", "load_graph"]
