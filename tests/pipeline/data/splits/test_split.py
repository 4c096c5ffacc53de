from collections import Counter
from itertools import pairwise

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from pipeline.data.splits.config import SplitConfig, list_split_files
from pipeline.data.splits.folds import partition_by_fold
from pipeline.data.splits.split import split_questions
from pipeline.errors import InputError
from tests.pipeline.data.images.image_factory import create_dataset

SEEDS = st.integers(0, 1000)
# Twelve independent images, followed by rows that often share a duplicate image or a patient.
GROUPED_ROWS = st.lists(
    st.fixed_dictionaries(
        {
            "image": st.builds("{}#{}".format, st.sampled_from("abcdefgh"), st.integers(1, 2)),
            "patient": st.sampled_from([None, "p", "q", "r"]),
        }
    ),
    min_size=8,
    max_size=30,
).map(lambda rows: [{"image": f"unique{i}"} for i in range(12)] + rows)
RANDOM_SPLITS = st.sampled_from([{"split": "by_image"}, {"split": "kfold", "folds": 3, "fold": 1}])


def create_rows(train_count=20, test_count=4):
    """Return rows with a predefined split and two questions per image."""
    image_counts = {"train": train_count, "test": test_count}
    return [
        {"image": f"{partition}{i // 2}", "part": partition}
        for partition in image_counts
        for i in range(2 * image_counts[partition])
    ]


def run_split(rows, /, **settings):
    return split_questions(SplitConfig(**settings), *create_dataset(rows))


def get_ids(split_result, partition):
    return set(split_result.rows.filter(part=partition)["id"])


def are_groups_intact(rows, key):
    return rows.group_by(key=key).agg(pl.col("part").n_unique()).drop_nulls()["part"].le(1).all()


@given(GROUPED_ROWS, RANDOM_SPLITS, SEEDS)
def test_patients_and_duplicates_share_partition(rows, settings, seed):
    split_result = run_split(rows, seed=seed, **settings).rows
    assert split_result.height == len(rows)
    assert set(split_result["part"]) == {"train", "validation", "test"}
    assert are_groups_intact(split_result, pl.col("image").str.split("#").list.first())
    assert are_groups_intact(split_result, pl.col("patient"))


@given(GROUPED_ROWS, RANDOM_SPLITS, st.randoms())
def test_split_is_independent_of_row_order(rows, settings, rng):
    rows = [{**row, "question": f"Is it {i}?"} for i, row in enumerate(rows)]
    first_split, second_split = (
        run_split(ordered_rows, train_fraction=0.5, **settings)
        for ordered_rows in (rows, rng.sample(rows, len(rows)))
    )
    assert first_split.rows.drop("id").equals(second_split.rows.drop("id"))


@given(GROUPED_ROWS, st.integers(2, 4), SEEDS)
def test_kfold_tests_each_row_once(rows, folds, seed):
    test_ids = [
        get_ids(run_split(rows, split="kfold", folds=folds, fold=k, seed=seed), "test") for k in range(folds)
    ]
    assert sorted(int(row_id) for fold_ids in test_ids for row_id in fold_ids) == list(range(len(rows)))


@given(GROUPED_ROWS, st.integers(2, 4), SEEDS)
def test_kfold_without_fold_concatenates_single_fold_splits(rows, folds, seed):
    settings = {"split": "kfold", "folds": folds, "seed": seed}
    rows_by_fold = partition_by_fold(run_split(rows, **settings).rows)
    assert list(rows_by_fold) == list(range(folds))
    for fold, fold_rows in rows_by_fold.items():
        assert fold_rows.equals(run_split(rows, fold=fold, **settings).rows)


@given(SEEDS)
def test_train_fractions_are_nested(seed):
    split_results = [
        run_split(create_rows(), seed=seed, train_fraction=fraction) for fraction in (0.01, 0.5, 1)
    ]
    assert [len(get_ids(split_result, "train")) for split_result in split_results] == [1, 17, 34]
    for smaller_split, larger_split in pairwise(split_results):
        assert get_ids(smaller_split, "train") < get_ids(larger_split, "train")
        assert get_ids(smaller_split, "validation") == get_ids(larger_split, "validation")
        assert get_ids(smaller_split, "test") == get_ids(larger_split, "test")


def test_by_image_uses_fractions_and_seed():
    first_split, second_split = (
        run_split(create_rows(16), split="by_image", fractions=(0.5, 0.2, 0.3), seed=seed) for seed in (0, 1)
    )
    assert Counter(first_split.rows["part"]) == {"train": 20, "validation": 8, "test": 12}
    assert get_ids(first_split, "test") != get_ids(second_split, "test")


@given(
    st.lists(st.sampled_from([None, "Breathe", "breathe.", "detoxicate", "store urine"]), max_size=20), SEEDS
)
def test_by_fact_groups_questions(facts, seed):
    facts = [None, "a", "b", "c", *facts]
    rows = run_split([{"image": "x", "fact": fact} for fact in facts], split="by_fact", seed=seed).rows
    assert rows.height == len(facts) and set(rows["part"]) == {"train", "validation", "test"}
    assert are_groups_intact(rows, pl.col("fact").str.to_lowercase().str.strip_chars("."))
    assert set(rows.filter(pl.col("fact").is_null())["part"]) == {"train"}


def test_by_fact_requires_facts():
    with pytest.raises(InputError, match="at least 3 facts, and the dataset has 0"):
        run_split(create_rows(), split="by_fact")


def test_official_split_is_preserved():
    rows = [*create_rows(), {"image": "v", "part": "validation"}]
    assert dict(run_split(rows).rows["id", "part"].rows()) == {
        str(i): row["part"] for i, row in enumerate(rows)
    }


def test_validation_holds_out_images():
    rows = run_split(create_rows()).rows
    assert Counter(rows["part"]) == {"train": 34, "validation": 6, "test": 8}
    assert are_groups_intact(rows, pl.col("image"))


@given(SEEDS)
def test_validation_holds_out_questions_if_test_shares_images(seed):
    train_rows = [{"image": "a", "part": "train", "rewording": f"r{i // 2}"} for i in range(40)]
    rows = run_split([*train_rows, {"image": "a", "part": "test"}], seed=seed).rows
    assert Counter(rows["part"]) == {"train": 34, "validation": 6, "test": 1}
    assert are_groups_intact(rows, pl.col("rewording"))


def test_mevf_selects_edition():
    rows = create_rows() + [{**row, "edition": "mevf"} for row in create_rows(train_count=30)]
    assert (run_split(rows).rows.height, run_split(rows, split="mevf").rows.height) == (48, 68)
    assert "edition" not in run_split(rows).rows.columns


def test_test_only_selects_rows():
    settings = {"split": "test_only", "trained_on": "other"}
    assert Counter(run_split(create_rows(), **settings).rows["part"]) == {"test": 8}
    assert Counter(run_split([{"image": "a"}, {"image": "b"}], **settings).rows["part"]) == {"test": 2}


@pytest.mark.parametrize(("settings", "partition"), [({}, "train"), ({"split": "by_image"}, None)])
def test_invalid_rows_are_skipped(settings, partition):
    invalid_rows = [
        {"image": "missing", "part": "train"},
        {"image": "train0", "part": "train", "answer": " "},
    ]
    split_result = run_split(invalid_rows + create_rows(), **settings)
    assert split_result.skipped.rows() == [
        ("0", "missing", partition, "missing"),
        ("1", "train0", partition, "no answer"),
    ]
    assert split_result.rows.height == 48


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ([{"image": "missing", "part": "test"}, *create_rows()], {}, r"question 0 on missing \(missing\)"),
        (
            [{"image": "a", "part": "test", "answer": ""}, *create_rows()],
            {},
            r"question 0 on a \(no answer\)",
        ),
        ([{"image": "missing", "part": "train"}] * 11 + create_rows(), {}, "11 of 51 questions are invalid"),
        (create_rows(test_count=0), {}, "no valid test questions"),
        (create_rows(train_count=0), {}, "no valid train questions"),
        (create_rows(train_count=1), {}, "none remains for validation"),
        (create_rows(2, 1), {"split": "by_image", "fractions": (0.01, 0.5, 0.49)}, "no valid train"),
        ([{"image": "a"}], {}, "no predefined split"),
        ([{"image": "a"}, *create_rows()], {}, "question 0 has no split"),
        ([{"image": name} for name in ("a", "a#2", "b")], {"split": "by_image"}, "at least 3 .* has 2"),
        (create_rows(2, 2), {"split": "kfold", "folds": 5, "fold": 0}, "at least 5 .* has 4"),
        (create_rows(), {"split": "mevf"}, "requires VQA-RAD's MEVF files"),
        ([{**row, "edition": "mevf"} for row in create_rows()], {"split": "mevf"}, "only the official JSON"),
    ],
)
def test_invalid_split_raises(rows, settings, message):
    with pytest.raises(InputError, match=message):
        run_split(rows, **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"split": "offical"}, 'unknown split "offical". Choose official, mevf, by_image, by_fact'),
        ({"fractions": [0.7, 0.15, 0.15]}, "official does not use fractions"),
        ({"split": "by_image", "fold": 0}, "by_image does not use fold"),
        ({"split": "test_only", "trained_on": "a", "train_fraction": 0.5}, "does not use train_fraction"),
        ({"split": "kfold", "fold": 0}, "kfold requires the setting folds"),
        ({"split": "kfold", "folds": 5, "fold": 5}, "fold must be from 0 to 4"),
        ({"split": "by_image", "fractions": [0.7, 0.2, 0.2]}, "sum to 1.1"),
        ({"train_fraction": 0}, "greater than 0"),
    ],
)
def test_invalid_config_raises(settings, message):
    with pytest.raises(ValidationError, match=message):
        SplitConfig(**settings)


@pytest.fixture
def write_lists(tmp_path):
    def write_files(key_column="id", **contents):
        for partition, content in contents.items():
            (tmp_path / f"{partition}.txt").write_bytes(content)
        return {
            "split": "file",
            "lists": {
                "by": key_column,
                **{partition: tmp_path / f"{partition}.txt" for partition in contents},
            },
        }

    return write_files


def test_id_lists_with_bom_and_crlf(write_lists):
    settings = write_lists(train=b"\xef\xbb\xbf40\r\n\r\n 41 \r\n", validation=b"2", test=b"0\n1\n")
    split_result = run_split(create_rows(), **settings)
    assert [get_ids(split_result, partition) for partition in ("train", "validation", "test")] == [
        {"40", "41"},
        {"2"},
        {"0", "1"},
    ]
    assert Counter(split_result.skipped["reason"]) == {"in none of the lists": 43}
    assert [path.stem for path in list_split_files(SplitConfig(**settings))] == [
        "train",
        "validation",
        "test",
    ]


def test_image_lists_assign_all_questions(write_lists):
    split_result = run_split(
        create_rows(), **write_lists("image", train=b"train1\ntrain2\n", test=b"train0\n")
    )
    assert get_ids(split_result, "test") == {"0", "1"}
    assert get_ids(split_result, "train") | get_ids(split_result, "validation") == {"2", "3", "4", "5"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"0\n\n99\n", 'test.txt: line 3: the dataset has no question id "99"'),
        (b"train0\n", "set lists.by to image"),
        (b"0\n4\n", r'test.txt: line 2: "4" is also in .*train.txt'),
        (b"\n", "test.txt: the list is empty"),
        ("0\n".encode("utf-16"), "test.txt: not UTF-8"),
    ],
)
def test_invalid_list_error_names_line(write_lists, content, message):
    with pytest.raises(InputError, match=message):
        run_split(create_rows(), **write_lists(train=b"2\n4\n", test=content))


def test_list_paths_expand_home_directory(write_lists, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_lists(train=b"2\n", validation=b"4\n", test=b"0\n")
    list_paths = {partition: f"~/{partition}.txt" for partition in ("train", "validation", "test")}
    assert run_split(create_rows(), split="file", lists=list_paths).rows["id"].to_list() == ["0", "2", "4"]


@given(SEEDS)
def test_validation_holds_out_whole_patients(seed):
    rows = [{"image": f"i{i // 4}", "part": "train", "patient": f"p{i // 8}"} for i in range(48)]
    split_result = run_split([*rows, {"image": "new", "part": "test"}], seed=seed).rows.filter(
        pl.col("part") != "test"
    )
    assert Counter(split_result["part"]) == {"train": 40, "validation": 8}
    assert are_groups_intact(split_result, pl.col("patient"))


@given(SEEDS)
def test_by_fact_keeps_patient_in_one_partition(seed):
    rows = [
        {"image": f"i{i}", "patient": f"p{i // 2}", "fact": f"f{i}" if i % 2 else None} for i in range(40)
    ]
    split_result = run_split(rows, split="by_fact", seed=seed)
    assert Counter(split_result.rows["part"]) == {"train": 28, "validation": 3, "test": 3}
    assert are_groups_intact(split_result.rows, pl.col("patient"))
    assert split_result.skipped["reason"].to_list() == ["patient is in another partition"] * 6


def test_by_fact_without_training_patient_raises():
    with pytest.raises(InputError, match="every patient has a question about a held-out fact"):
        run_split([{"image": fact, "patient": "p", "fact": fact} for fact in "bcde"], split="by_fact")


@pytest.mark.parametrize("split", ["official", "by_image", "by_fact"])
def test_list_columns_are_preserved(split):
    rows, images = create_dataset([row | {"fact": row["image"]} for row in create_rows()])
    rows = rows.with_columns(answers=pl.concat_list("answer", "id"), choices=pl.concat_list("id", "image"))
    split_result = split_questions(SplitConfig(split=split), rows, images).rows
    assert (
        split_result["id", "answers", "choices"]
        .sort("id")
        .equals(rows["id", "answers", "choices"].sort("id"))
    )
