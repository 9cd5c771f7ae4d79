"""Ratings of movies: generated, or read from a CSV file or from TFRecord files."""

import array
import contextlib
import csv
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import jaxops as ops

COLUMNS = ("userId", "movieId", "rating")
TYPES = (np.int64, np.int64, np.float32)


class Ratings(NamedTuple):
    users: np.ndarray
    movies: np.ndarray
    stars: np.ndarray


def generate_ratings(users: int = 1000, movies: int = 300, each: int = 60) -> Ratings:
    """A rating is a movie's quality, plus how well it suits the user's taste, plus noise."""
    rng = np.random.default_rng(0)
    tastes, styles = rng.normal(size=(users, 3)), rng.normal(size=(movies, 3))
    quality = rng.normal(size=movies)
    user = np.repeat(np.arange(users), each)
    movie = rng.gumbel(-np.log(np.arange(movies) + 20), size=(users, movies)).argsort()[:, -each:]
    movie = movie.ravel()
    suits = (tastes[user] * styles[movie]).sum(axis=1)
    stars = 3.5 + 0.5 * quality[movie] + 0.6 * suits + rng.normal(0, 0.4, len(user))
    user_ids, movie_ids = (rng.integers(2**63, size=count) for count in (users, movies))
    return Ratings(user_ids[user], movie_ids[movie], stars.round().clip(1, 5))


def number(text: str, column: str, kind: type) -> Any:
    with contextlib.suppress(ValueError):
        if math.isfinite(value := kind(text)):
            return value
    expected = "an integer" if kind is int else "a number"
    raise ValueError(f"{column} must be {expected}, got {text!r}")


def read_ratings(path: Path) -> Ratings:
    users, movies, stars = array.array("q"), array.array("q"), array.array("d")
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(file, strict=True)
        rows = (row for row in reader if "".join(row).strip())
        try:
            header = [name.strip().lower() for name in next(rows, [])]
            if any(header.count(name.lower()) != 1 for name in COLUMNS):
                raise ValueError(f"expected a header with {','.join(COLUMNS)}, got {header}")
            user, movie, rating = (header.index(name.lower()) for name in COLUMNS)
            for row in rows:
                if len(row) != len(header):
                    raise ValueError(f"expected {len(header)} fields, got {row}")
                users.append(number(row[user], "userId", int))
                movies.append(number(row[movie], "movieId", int))
                stars.append(number(row[rating], "rating", float))
        except UnicodeDecodeError as error:
            raise ValueError(f"it is not UTF-8 text ({error})") from error
        except OverflowError as error:
            raise ValueError(f"line {reader.line_num}: an id does not fit int64") from error
        except (ValueError, csv.Error) as error:
            raise ValueError(f"line {max(reader.line_num, 1)}: {error}") from error
    return Ratings(np.asarray(users), np.asarray(movies), np.asarray(stars))


def read_records(paths: Sequence[str]) -> Ratings:
    """Each record is an `Example` with the features `COLUMNS`. A `.gz` file is compressed."""
    features = {n: ops.io.FixedLenFeature([], t) for n, t in zip(COLUMNS, TYPES, strict=True)}
    batches = [ops.io.parse_example([], features)]
    for path in paths:
        reader = ops.io.tfrecord_reader(path, compression_type=compression_of(path))
        for records in reader.batches(4096):
            try:
                batches.append(ops.io.parse_example(records, features))
            except ValueError as error:
                first = reader.num_records_produced - len(records)
                raise ValueError(f"{path}, counting from record {first}: {error}") from error
    ratings = Ratings(*(np.concatenate([batch[name] for batch in batches]) for name in COLUMNS))
    if not np.isfinite(ratings.stars).all():
        raise ValueError(f"the rating of record {np.isfinite(ratings.stars).argmin()} is no number")
    return ratings


def write_records(path: str, ratings: Ratings) -> None:
    with ops.io.TFRecordWriter(path, compression_type=compression_of(path)) as writer:
        for row in zip(*ratings, strict=True):
            writer.write(ops.io.serialize_example(dict(zip(COLUMNS, row, strict=True))))


def compression_of(path: str) -> str:
    return "GZIP" if path.endswith(".gz") else ""
