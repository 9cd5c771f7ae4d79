"""Strings ops."""

__all__ = []
