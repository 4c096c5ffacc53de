"""Images in base64, in content parts, and in the Arrow files of Hugging Face Datasets."""

import base64
import json

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.data.datasets.question_table import read_unlabeled_questions
from pipeline.data.datasets.questions import QuestionSource, list_question_files, read_questions
from pipeline.errors import InputError


def read_table(path):
    return read_questions(QuestionSource(format="table", path=path))


def encode_image(content):
    return base64.b64encode(content).decode()


def create_conversation(*parts):
    return [
        {"role": "user", "content": [*parts, {"type": "text", "text": "Which plane?"}]},
        {"role": "Assistant ", "content": [{"type": " Text", "text": "<answer>Axial</answer>"}]},
    ]


@pytest.mark.parametrize("layout", ["image", "file_uri", "data_uri", "placeholder"])
@pytest.mark.parametrize("suffix", ["json", "parquet"])
def test_content_parts_give_one_question(tmp_path, write_file, create_png, layout, suffix):
    image_file = write_file("a.png", create_png())
    part = {
        "image": {"type": "image", "image": "a.png"},
        "file_uri": {"type": "image", "image": f"file://{image_file}"},
        "data_uri": {
            "type": "image_url",
            "image_url": {"url": f"data:image/png;base64,{encode_image(create_png())}"},
        },
        "placeholder": {"type": "image"},
    }[layout]
    record = {"messages": create_conversation(part)} | (
        {"images": ["a.png"]} if layout == "placeholder" else {}
    )
    write_file("q.json", [record])
    pq.write_table(pa.Table.from_pylist([record]), tmp_path / "q.parquet")
    questions = read_table(path := tmp_path / f"q.{suffix}")
    assert questions.rows.select("question", "answer").rows() == [("Which plane?", "Axial")]
    assert questions.images["problem"].to_list() == [None]
    image_files = list_question_files(QuestionSource(format="table", path=path))[1:]
    assert image_files == ([] if layout == "data_uri" else [image_file])


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([], 'no column named "image"'),
        ([{"type": "image", "image": name} for name in ("a.png", "b.png")], "has 2 images"),
        ([{"type": "video", "video": "a.mp4"}], "content part"),
    ],
)
def test_invalid_content_parts_raise(write_file, parts, message):
    with pytest.raises(InputError, match=f"row 1: .*{message}"):
        read_table(write_file("q.json", [{"messages": create_conversation(*parts)}]))


def test_base64_table_resolves_ids_and_row_references(write_file, create_png):
    large_image = create_png(1) + bytes(200_000)  # longer than the csv module's default limit
    lines = [
        "index\timage\tquestion\tA\tB\tanswer",
        "4\t9\tWhich side?\tLeft\tRight\tA",
        f'9\t{encode_image(large_image)}\t"Is the ""halo"" sign present?"\t\t\tyes',
        f"12\t{[encode_image(create_png(2))]}\tWhich plane?\tAxial\tCoronal\tB",
    ]
    questions = read_table(path := write_file("q.tsv", "\n".join(lines)))
    rows = questions.rows.join(questions.images, on="image", maintain_order="left")
    assert rows.select("id", "answer", "content", "problem").rows() == [
        ("4", "Left", large_image, None),
        ("9", "yes", large_image, None),
        ("12", "Coronal", create_png(2), None),
    ]
    assert list_question_files(QuestionSource(format="table", path=path)) == [path]
    assert [question.id for question in read_unlabeled_questions(path)] == ["4", "9", "12"]


def test_long_alphanumeric_path_is_not_base64(write_file, create_png):
    write_file(name := f"scans/{'0f' * 33}", create_png())
    assert read_table(write_file("q.csv", f"image,question,answer\n{name},What?,a")).rows["image"][0] == name


@pytest.mark.parametrize(
    "fields",
    [
        {"image": "/9j/" + "A" * 5001},
        {"image": "not base64! " * 500},
        {"image": "../" + "x" * 1000},
        {"image": "x" * 1000},
        {"image": "https://example.org/" + "x" * 1000},
        {"split": "x" * 5000},
        {"frame": "x" * 5000},
        {"id": "x" * 5000},
        {"choices": ["CT", "MRI " * 2000], "answer": "PET " * 2000},
        {"x" * 5000: "", "X" * 5000: ""},
    ],
)
def test_error_abbreviates_long_value(write_file, fields):
    path = write_file("q.json", [{"image": "a.png", "question": "What?", "answer": "a"} | fields] * 2)
    with pytest.raises(InputError) as error:
        read_table(path)
        list_question_files(QuestionSource(format="table", path=path))
    assert len(str(error.value).removeprefix(str(path))) < 520


@pytest.fixture
def save_dataset(write_file, create_png):
    """Return a function that writes one shard per label, in the layout of `Dataset.save_to_disk`."""
    features = {"image": {"_type": "Image"}, "answer": {"names": ["no", "yes"], "_type": "ClassLabel"}}

    def save_dataset(directory, *labels):
        names = [f"data-{index:05}-of-{len(labels):05}.arrow" for index in range(len(labels))]
        write_file(f"{directory}/dataset_info.json", {"features": features})
        state = {"_data_files": [{"filename": name} for name in names]}
        path = write_file(f"{directory}/state.json", state).parent
        for name, label in zip([*names, "cache-0a1b.arrow"], [*labels, 0], strict=True):
            record = {"image": {"bytes": create_png(), "path": "a.png"}, "question": name, "answer": label}
            metadata = {"huggingface": json.dumps({"info": {"features": features}})}
            table = pa.Table.from_pylist([record], metadata=metadata)
            with pa.ipc.new_stream(path / name, table.schema) as writer:
                writer.write_table(table)
        return path

    return save_dataset


def test_saved_dataset_gives_shards_and_label_names(save_dataset):
    questions = read_table(save_dataset("saved", 1, 0, -1))
    assert questions.rows.sort("question")["answer"].to_list() == ["yes", "no", ""]
    assert questions.images["problem"].to_list() == [None]


def test_saved_dataset_dict_gives_splits(tmp_path, write_file, save_dataset):
    write_file("dataset_dict.json", {"splits": ["train", "test", "extra"]})
    for split, label in {"train": 1, "test": 0, "extra": 1}.items():
        save_dataset(split, label)
    rows = read_table(tmp_path).rows.sort("part").select("part", "answer").rows()
    assert rows == [(None, "yes"), ("test", "no"), ("train", "yes")]


def test_incomplete_saved_dataset_raises(save_dataset):
    directory = save_dataset("saved", 1, 0)
    shard = directory / "data-00001-of-00002.arrow"
    shard.write_bytes(shard.read_bytes()[:-100])
    with pytest.raises(InputError, match="not a readable Arrow file"):
        read_table(directory)
    shard.unlink()
    with pytest.raises(InputError, match=r"00002\.arrow: no such file"):
        read_table(directory)


def test_arrow_file_format_is_read(tmp_path):
    pl.DataFrame({"image": ["a.png"], "question": ["What?"], "answer": ["Liver"]}).write_ipc(
        tmp_path / "q.arrow"
    )
    assert read_table(tmp_path / "q.arrow").rows["answer"].to_list() == ["Liver"]
