import re

import numpy as np
import pytest
import rating_data
import recommender

import jaxops as ops
from tests.examples.test_scripts import run_example
from tests.summary.loading import logged
from tests.support import assert_close

HEADER = "userId,movieId,rating,timestamp\n"


def test_it_beats_popularity_on_a_ratings_file_and_logs(tmp_path):
    ratings = rating_data.generate_ratings(users=300, movies=100, each=50)
    rows = (
        f"{user},{movie},{stars},964982703\n" for user, movie, stars in zip(*ratings, strict=True)
    )
    path = tmp_path / "ratings.csv"
    path.write_text(HEADER + "".join(rows))
    result = run_example(
        "recommender.py", "--data", path, "--steps", "150", "--logdir", tmp_path / "log"
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("15000 ratings of 100 movies by 300 users")
    auc = dict(re.findall(r"^(\w+) held-out AUC (0\.\d{3})$", result.stdout, re.MULTILINE))
    assert float(auc["model"]) > float(auc["popularity"]) + 0.1 > 0.7
    events = [
        (step, value) for step, value in logged(tmp_path / "log") if value.tag == "train/loss"
    ]
    assert [step for step, _ in events] == list(range(150))


def test_a_run_on_records_resumes_as_if_it_had_not_stopped(tmp_path, monkeypatch, capsys):
    path = str(tmp_path / "ratings é.tfrecord.gz")
    rating_data.write_records(path, rating_data.generate_ratings(users=80, movies=50, each=30))

    def run(name, steps, *more):
        words = ["--records", path, "--checkpoint", tmp_path / name, "--logdir", tmp_path / "log"]
        monkeypatch.setattr("sys.argv", list(map(str, ["", *words, "--steps", steps, *more])))
        recommender.main()
        reader = ops.train.load_checkpoint(tmp_path / name)
        return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}

    run("stopped", 4)
    assert_close(run("stopped", 8), run("whole", 8), exact=True)
    assert capsys.readouterr().out.count("resuming after step 4") == 1
    with pytest.raises(SystemExit):
        run("whole", 9, "--seed", 1)
    assert "with another --seed" in capsys.readouterr().err


def test_a_record_without_a_rating_is_named(tmp_path):
    with ops.io.TFRecordWriter(tmp_path / "ratings") as writer:
        writer.write(ops.io.serialize_example({"userId": 1, "movieId": 2}))
    with pytest.raises(
        ValueError, match=r"ratings, counting from record 0: .*'rating' of example 0"
    ):
        rating_data.read_records([str(tmp_path / "ratings")])


def test_a_history_holds_only_other_liked_training_ratings_of_its_user():
    ratings = rating_data.generate_ratings(users=5, movies=40, each=30)
    examples = recommender.Examples(ratings, 4, np.random.default_rng(0))
    pairs = list(zip(examples.users, examples.movies, strict=True))
    allowed = {pairs[place] for place in examples.train if examples.liked[place]}
    history = examples.batch(np.arange(len(pairs))).history.trim()
    assert history.nnz > len(pairs)
    for (place, _), movie in zip(history.indices.tolist(), history.values.to_numpy(), strict=True):
        assert (examples.users[place], movie) in allowed - {pairs[place]}


def test_a_spreadsheets_file_is_read(tmp_path):
    path = tmp_path / "ratings.csv"
    path.write_bytes(
        b'\xef\xbb\xbfRating, movieId,userId\r\n"4.5",9007199254740993,1\r\n,,\r\n\r\n'
    )
    assert [part.tolist() for part in rating_data.read_ratings(path)] == [[1], [2**53 + 1], [4.5]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,4.0,0\n", "line 1: expected a header with userId,movieId,rating"),
        (HEADER + "1,2,4.0,0\n1,2,4,5,0\n", "line 3: expected 4 fields"),
        (HEADER + "1,9.0E+15,4.0,0\n", r"line 2: movieId must be an integer, got '9\.0E\+15"),
        (HEADER + "1,2,nan,0\n", "line 2: rating must be a number, got 'nan'"),
        (HEADER + f"{2**63},2,4.0,0\n", "line 2: an id does not fit int64"),
        (HEADER + "1,2,4.0,0\n", "of its 1 ratings, too few"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, text, message):
    path = tmp_path / "ratings.csv"
    path.write_text(text)
    with pytest.raises(ValueError, match=message):
        recommender.Examples(rating_data.read_ratings(path), 4, np.random.default_rng(0))
