"""Data ops."""

__all__ = []
