"""Train ops."""

__all__ = []
