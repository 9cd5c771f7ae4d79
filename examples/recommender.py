"""Trains a wide and deep recommender on 64-bit ids. A step touches only the rows in its batch."""

import argparse
import array
import contextlib
import csv
import functools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.metrics import roc_auc_score
from tqdm import trange
from training import logging_to

import jaxops as ops
from jaxops.sparse import SparseTensor, embedding_lookup_sparse, sparse_cross
from jaxops.state import HashTable

BATCH = 512
HELD_OUT = 0.2
HISTORY = 8
WIDTH = 16
CROSS_BUCKETS = 2**20
ADAGRAD_RATE, WEIGHT_DECAY = 0.2, 0.05
FTRL = dict(lr=0.1, l1=1.0, l2=1.0, l2_shrinkage=0.0, lr_power=-0.5)
COLUMNS = ("userId", "movieId", "rating")


class Ratings(NamedTuple):
    users: np.ndarray
    movies: np.ndarray
    stars: np.ndarray


class Batch(NamedTuple):
    """`history` has, for each rating, some other movies that its user liked."""

    users: ops.Wide
    movies: ops.Wide
    history: SparseTensor
    liked: jax.Array

    def all_movies(self) -> tuple[ops.Wide, jax.Array]:
        """The rated movies and then those of the histories, and which of them are no padding."""
        ids = jax.tree.map(jnp.append, self.movies, self.history.values)
        return ids, jnp.arange(len(ids)) < len(self.movies) + self.history.nnz


class Model(NamedTuple):
    """The tables give ids their rows. Each variable comes with its optimizer's slots."""

    users: HashTable
    movies: HashTable
    embeddings: dict[str, tuple[jax.Array, ...]]
    weights: tuple[jax.Array, ...]


class Features(NamedTuple):
    """The rows that a batch reads. Padding and ids that are unknown have the row -1."""

    embeddings: dict[str, jax.Array]
    history: SparseTensor
    crosses: list[SparseTensor]

    @property
    def weights(self) -> list[jax.Array]:
        return [jnp.where(jnp.arange(a.capacity) < a.nnz, a.values, -1) for a in self.crosses]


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


class Examples:
    """The ratings, split. No history has a held-out rating in it, or the one that it goes with."""

    def __init__(self, ratings: Ratings, least_liked: float, rng: np.random.Generator) -> None:
        order = np.lexsort((rng.random(len(ratings.users)), ratings.users))
        self.users, self.movies = ratings.users[order], ratings.movies[order]
        self.liked = ratings.stars[order] >= least_liked
        is_held_out = rng.random(len(order)) < HELD_OUT
        self.train, self.test = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
        if any(len(np.unique(self.liked[part])) < 2 for part in (self.train, self.test)):
            raise ValueError(
                f"of its {len(order)} ratings, too few are below {least_liked:g} or too few reach "
                "it; see --liked"
            )
        self.favourites = np.flatnonzero(self.liked & ~is_held_out)

    def batch(self, chosen: np.ndarray) -> Batch:
        places = np.searchsorted(self.favourites, chosen)[:, None] - 1 - np.arange(HISTORY)
        earlier = self.favourites[places.clip(0)]
        is_own = (places >= 0) & (self.users[earlier] == self.users[chosen, None])
        # `jit` would cut an int64 to 32 bits.
        users, movies = ops.wide(self.users[chosen]), ops.wide(self.movies[chosen])
        ids = ops.wide(self.movies[earlier[is_own]])
        history = SparseTensor(np.argwhere(is_own), ids, is_own.shape).pad_to(is_own.size)
        return Batch(users, movies, history, self.liked[chosen].astype(np.float32))

    def epochs(self, rng: np.random.Generator) -> Iterator[Batch]:
        size = min(BATCH, len(self.train))
        while True:
            shuffled = rng.permutation(self.train)
            for start in range(0, len(shuffled) - size + 1, size):
                yield self.batch(shuffled[start : start + size])


def initial_model(users: int, movies: int, rng: np.random.Generator) -> Model:
    def with_slot(rows: int) -> tuple[jax.Array, ...]:
        start = jnp.asarray(rng.normal(0, 0.05, (rows, WIDTH)), jnp.float32)
        return start, jnp.full_like(start, 0.1)

    return Model(
        HashTable(jnp.int64, jnp.int32, capacity=users),
        HashTable(jnp.int64, jnp.int32, capacity=movies),
        {"user": with_slot(users), "movie": with_slot(movies), "history": with_slot(movies)},
        tuple(jnp.full(CROSS_BUCKETS, start, jnp.float32) for start in (0, 0.1, 0)),
    )


def features_of(batch: Batch, users: jax.Array, movies: jax.Array) -> Features:
    """`users` and `movies` are the rows of `batch.users` and of `batch.all_movies()`."""
    rows = {"user": users, "movie": movies[: len(users)], "history": movies[len(users) :]}
    user, movie = batch.users[:, None], batch.movies[:, None]
    crosses = [
        sparse_cross(inputs, hashed_output=True, num_buckets=CROSS_BUCKETS, hash_key=number)
        for number, inputs in enumerate([[user], [movie], [batch.history, movie]])
    ]
    return Features(rows, batch.history, crosses)


def gathered(model: Model, features: Features) -> tuple[dict[str, jax.Array], list[jax.Array]]:
    """The rows of each variable that a batch reads: gradients by these are sparse."""

    def rows_of(variable: jax.Array, rows: jax.Array) -> jax.Array:
        return variable.at[rows].get(mode="fill", fill_value=0, wrap_negative_indices=False)

    return (
        {name: rows_of(model.embeddings[name][0], r) for name, r in features.embeddings.items()},
        [rows_of(model.weights[0], rows) for rows in features.weights],
    )


def logits_of(
    embeddings: dict[str, jax.Array], weights: list[jax.Array], features: Features
) -> jax.Array:
    def bags(rows: jax.Array, pattern: SparseTensor, combiner: str) -> jax.Array:
        ids = pattern.with_values(jnp.arange(pattern.capacity))
        return embedding_lookup_sparse(rows, ids, combiner=combiner)

    taste = embeddings["user"] + bags(embeddings["history"], features.history, "mean")
    wide = (bags(*pair, "sum") for pair in zip(weights, features.crosses, strict=True))
    return sum(wide, (taste * embeddings["movie"]).sum(axis=1))


def train(
    model: Model, batches: Iterator[Batch], writer: ops.summary.SummaryWriter, steps: int
) -> Model:
    @functools.partial(jax.jit, donate_argnums=0)
    def step(model: Model, batch: Batch, i: int) -> tuple[Model, jax.Array]:
        movie_ids, is_real = batch.all_movies()
        users, user_rows = model.users.find_or_assign(batch.users)
        movies, movie_rows = model.movies.find_or_assign(movie_ids, where=is_real)
        features = features_of(batch, user_rows, movie_rows)

        def loss(
            embeddings: dict[str, jax.Array], weights: list[jax.Array]
        ) -> tuple[jax.Array, jax.Array]:
            logits = logits_of(embeddings, weights, features)
            losses = optax.sigmoid_binary_cross_entropy(logits, batch.liked)
            decay = sum(optax.l2_loss(rows).sum() for rows in embeddings.values())
            return losses.sum() + WEIGHT_DECAY * decay, losses.mean()

        (deep, wide), value = jax.grad(loss, (0, 1), has_aux=True)(*gathered(model, features))
        embeddings = {
            name: tuple(
                ops.train.sparse_apply_adagrad(
                    *model.embeddings[name], ADAGRAD_RATE, deep[name], rows
                )
            )
            for name, rows in features.embeddings.items()
        }
        weights = ops.train.sparse_apply_ftrl(
            *model.weights, jnp.concatenate(wide), jnp.concatenate(features.weights), **FTRL
        )
        writer.scalar("train", {"loss": value, "users": users.size, "movies": movies.size}, i)
        return Model(users, movies, embeddings, tuple(weights)), value

    with trange(steps, desc="training", unit="step") as progress:
        for i in progress:
            model, value = step(model, next(batches), i)
            progress.set_postfix(loss=f"{value:.3f}", refresh=False)
    return model


@jax.jit
def predict(model: Model, batch: Batch) -> jax.Array:
    movie_ids, is_real = batch.all_movies()
    movie_rows = jnp.where(is_real, model.movies.find(movie_ids, -1), -1)
    features = features_of(batch, model.users.find(batch.users, -1), movie_rows)
    return logits_of(*gathered(model, features), features)


def held_out_scores(model: Model, examples: Examples) -> np.ndarray:
    count = len(examples.test)
    whole_batches = np.resize(examples.test, (math.ceil(count / BATCH), BATCH))
    return np.ravel([predict(model, examples.batch(chosen)) for chosen in whole_batches])[:count]


def popularity(examples: Examples) -> np.ndarray:
    """The share of its training ratings that like each held-out movie, pulled towards the mean."""
    _, movies = np.unique(examples.movies, return_inverse=True)
    seen, liked = movies[examples.train], examples.liked[examples.train]
    likes, ratings = (np.bincount(seen, counted, movies.max() + 1) for counted in (liked, None))
    return ((likes + 5 * liked.mean()) / (ratings + 5))[movies[examples.test]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        metavar="FILE.csv",
        help="ratings under the header userId,movieId,rating, as in MovieLens (default: generated)",
    )
    parser.add_argument(
        "--liked", type=float, default=4, help="the least rating of a liked movie (default: 4)"
    )
    parser.add_argument(
        "--logdir",
        type=Path,
        metavar="DIR",
        default=Path("runs", "recommender"),
        help="where TensorBoard's logs go (default: %(default)s)",
    )
    parser.add_argument("--steps", type=int, default=600, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    options = parser.parse_args()
    if options.steps < 1 or options.seed < 0:
        parser.error("--steps must be at least 1, and --seed at least 0")
    rng = np.random.default_rng(options.seed)
    try:
        ratings = read_ratings(options.data) if options.data else generate_ratings()
        examples = Examples(ratings, options.liked, rng)
    except (OSError, ValueError) as error:
        parser.error(f"cannot use {options.data or 'the generated data'}: {error}")
    users, movies = len(np.unique(ratings.users)), len(np.unique(ratings.movies))
    print(
        f"{len(ratings.stars)} ratings of {movies} movies by {users} users; "
        f"{examples.liked.sum()} liked, {len(examples.test)} held out"
    )
    with logging_to(options.logdir) as writer:
        model = train(
            initial_model(users, movies, rng), examples.epochs(rng), writer, options.steps
        )
    liked = examples.liked[examples.test]
    print(f"popularity held-out AUC {roc_auc_score(liked, popularity(examples)):.3f}")
    print(f"model held-out AUC {roc_auc_score(liked, held_out_scores(model, examples)):.3f}")


if __name__ == "__main__":
    main()
