"""Trains a wide and deep recommender on 64-bit ids. A step touches only the rows in its batch."""

import argparse
import functools
import glob
import itertools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from rating_data import Ratings, generate_ratings, read_ratings, read_records, write_records
from sklearn.metrics import roc_auc_score
from tqdm import tqdm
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
STEPS_PER_SAVE = 500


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

    def batches(self, seed: int, first: int) -> Iterator[Batch]:
        """The batches from step `first` on, which are the same whenever training starts."""
        size = min(BATCH, len(self.train))
        first_epoch, skipped = divmod(first, len(self.train) // size)
        for epoch in itertools.count(first_epoch):
            shuffled = np.random.default_rng([seed, epoch + 1]).permutation(self.train)
            for start in range(skipped * size, len(shuffled) - size + 1, size):
                yield self.batch(shuffled[start : start + size])
            skipped = 0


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


def named(model: Model) -> dict[str, Any]:
    """The model's variables and slots, by their names in a checkpoint."""
    groups = model.embeddings | {"wide": model.weights}
    return {f"{name}/{i}": part for name, parts in groups.items() for i, part in enumerate(parts)}


def save(prefix: str, model: Model, step: int, run: np.ndarray) -> None:
    """`run` identifies the data and its split, which a resumed run must share."""
    tensors = named(model) | {"step": step, "run": run}
    for name in ("users", "movies"):
        tensors[f"{name}/ids"], tensors[f"{name}/rows"] = getattr(model, name).export()
    ops.train.save(prefix, list(tensors), None, list(tensors.values()))


def restored(prefix: str, model: Model, run: np.ndarray) -> tuple[Model, int]:
    """`model`, which is new, with the checkpoint's values, and the number of steps done."""
    read = ops.train.load_checkpoint(prefix).get_tensor
    if not np.array_equal(read("run"), run):
        raise ValueError("it was trained on other ratings, or with another --seed or --liked")

    def table(name: str) -> HashTable:
        return getattr(model, name).insert(ops.wide(read(f"{name}/ids")), read(f"{name}/rows"))

    def variables(name: str, count: int) -> tuple[jax.Array, ...]:
        return tuple(jnp.array(read(f"{name}/{i}")) for i in range(count))

    embeddings = {name: variables(name, len(parts)) for name, parts in model.embeddings.items()}
    weights = variables("wide", len(model.weights))
    return Model(table("users"), table("movies"), embeddings, weights), int(read("step"))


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
    model: Model,
    batches: Iterator[Batch],
    writer: ops.summary.SummaryWriter,
    steps: range,
    save: Callable[[Model, int], None],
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

    with tqdm(steps, desc="training", unit="step") as progress:
        for i in progress:
            model, value = step(model, next(batches), i)
            progress.set_postfix(loss=f"{value:.3f}", refresh=False)
            if (i + 1) % STEPS_PER_SAVE == 0 or i == steps[-1]:
                save(model, i + 1)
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


def argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="Records, checkpoints and logs may be at URLs, such as s3://bucket/x.",
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--data",
        type=Path,
        metavar="FILE.csv",
        help="ratings under the header userId,movieId,rating, as in MovieLens (default: generated)",
    )
    source.add_argument(
        "--records",
        nargs="+",
        metavar="FILE",
        help="TFRecord files of Examples with those three features; a .gz file is compressed",
    )
    parser.add_argument(
        "--write-records", metavar="FILE", help="also write the ratings as TFRecords"
    )
    parser.add_argument(
        "--checkpoint",
        metavar="PREFIX",
        help=f"save here every {STEPS_PER_SAVE} steps and at the end, and resume from here",
    )
    parser.add_argument(
        "--liked", type=float, default=4, help="the least rating of a liked movie (default: 4)"
    )
    parser.add_argument(
        "--logdir",
        metavar="DIR",
        default="runs/recommender",
        help="where TensorBoard's logs go (default: %(default)s)",
    )
    parser.add_argument("--steps", type=int, default=600, help="in all (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    return parser


def ratings_of(options: argparse.Namespace) -> Ratings:
    if options.records:
        return read_records(options.records)
    return read_ratings(options.data) if options.data else generate_ratings()


def main() -> None:
    parser = argument_parser()
    options = parser.parse_args()
    if options.steps < 1 or options.seed < 0:
        parser.error("--steps must be at least 1, and --seed at least 0")
    rng = np.random.default_rng(options.seed)
    try:
        ratings = ratings_of(options)
        examples = Examples(ratings, options.liked, rng)
        if options.write_records:
            write_records(options.write_records, ratings)
    except (ImportError, OSError, ValueError) as error:
        parser.error(f"cannot use {options.data or 'the ratings'}: {error}")
    users, movies = len(np.unique(ratings.users)), len(np.unique(ratings.movies))
    print(
        f"{len(ratings.stars)} ratings of {movies} movies by {users} users; "
        f"{examples.liked.sum()} liked, {len(examples.test)} held out"
    )
    model, done, prefix = initial_model(users, movies, rng), 0, options.checkpoint
    run = ops.fingerprint(np.hstack([examples.movies, examples.liked, examples.test])[None])
    try:
        if prefix and ops.io.matching_files(f"{glob.escape(prefix)}.index").size:
            model, done = restored(prefix, model, run)
            print(f"resuming after step {done}")
    except (ImportError, OSError, ValueError) as error:
        parser.error(f"cannot resume from {prefix}: {error}")
    with logging_to(options.logdir) as writer:
        model = train(
            model,
            examples.batches(options.seed, done),
            writer,
            range(done, options.steps),
            lambda model, step: prefix and save(prefix, model, step, run),
        )
    liked = examples.liked[examples.test]
    print(f"popularity held-out AUC {roc_auc_score(liked, popularity(examples)):.3f}")
    print(f"model held-out AUC {roc_auc_score(liked, held_out_scores(model, examples)):.3f}")


if __name__ == "__main__":
    main()
