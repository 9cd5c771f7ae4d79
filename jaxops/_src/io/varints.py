"""Unsigned integers in as few bytes as they need, seven bits to a byte and the lowest first."""

from __future__ import annotations


def encoded(*numbers: int) -> bytes:
    digits = bytearray()
    for number in numbers:
        while number >= 0x80:
            digits.append(number & 0x7F | 0x80)
            number >>= 7
        digits.append(number)
    return bytes(digits)


def decoded(data: bytes, start: int, count: int) -> tuple[list[int], int]:
    """Up to `count` numbers, fewer where `data` ends or is damaged, and the offset behind them."""
    numbers: list[int] = []
    number = shift = 0
    while len(numbers) < count and start < len(data) and shift < 64:
        number |= (data[start] & 0x7F) << shift
        shift += 7
        if data[start] < 0x80:
            numbers.append(number)
            number = shift = 0
        start += 1
    return numbers, start
