import csv
import gzip
import io

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattrun.data import cut_shards, find_sources
from wattrun.data.formats.lines import MAX_LINE
from wattrun.data.reading import ShardReader
from wattrun.errors import InputError
from wattrun.inference.tasks import task_of
from wattrun.spec.sections.data import DataSpec
from wattrun.spec.sections.model import ModelSpec
from wattrun.store.location import Location

ROWS = [("00042", "Café, then tea"), ("7", "NA")]
CLEAN = 'id,text\n00042,"Café, then tea"\n7,NA\n'


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def read(content, name="t.csv", task="text-embedding", **settings):
        """The rows that a model would be given, and the faults."""
        path = tmp_path_factory.mktemp("data") / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        data = DataSpec(uri=str(path), **({"id": "id", "columns": ["text"]} | settings))
        content = task_of(ModelSpec(uri="m", task=task)).reads
        shards, reading = cut_shards(
            find_sources(data, content, Location(str(path))), data, content, 1, Location(str(path.parent))
        )
        if not shards:
            return [], {}
        (chunk,) = ShardReader(data, reading, Location).chunks(shards[0], 1000)
        columns = [*(chunk.ids.columns if chunk.ids else []), *chunk.values.columns]
        rows = enumerate(zip(*map(pa.ChunkedArray.to_pylist, columns), strict=True))
        return [row for index, row in rows if index not in chunk.faults], chunk.faults

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        "id\ttext\r\n00042\tCafé, then tea\r\n7\tNA".encode("utf-16"),
        "sep=;\nID;Text \n00042;Café, then tea\n;\n7;NA\n\n",
        'Reviews,,\nExported,today,\n,,\nid,text,\n00042,"Café, then tea",\n\n7,NA,\n,,\n',
        'id, text\n00042, "Café, then tea"\n7, NA\n',
        ',text,id\n0,"Café, then tea",00042\n,text,id\n1,NA,7\n',
    ],
)
def test_csv_as_people_save_it_gives_the_same_rows(read, content):
    assert read(content) == read(content, columns=[]) == (ROWS, {})


def test_gzipped_files_are_read(read):
    assert read(gzip.compress(CLEAN.encode()), "t.csv.gz") == (ROWS, {})


def test_one_column_keeps_its_commas(read):
    assert read('Text\nyes, text\n"no; never"\n', id=None, columns=[]) == ([("yes, text",), ("no; never",)], {})


@given(st.lists(st.text(' ab,;"\n\r\t|é'), min_size=1, max_size=8), st.sampled_from(",;\t|"))
def test_whatever_a_csv_writer_writes_is_read_back(read, texts, separator):
    rows = [(str(index), text) for index, text in enumerate(texts)]
    csv.writer(content := io.StringIO(), delimiter=separator).writerows([("id", "text"), *rows])
    assert read(content.getvalue()) == (rows, {})


@given(st.lists(st.sampled_from([b"id", b"text", b",", b'"', b"\n", b"{", b"}", b":", b"[", b"1", b"\0", b"\xff"])))
def test_noise_gives_rows_or_a_clear_error(read, pieces):
    for name, start in [("t.csv", b""), ("t.csv", b"id,text\n"), ("t.jsonl", b'{"id":1,"text":"a"}\n')]:
        content = start + b"".join(pieces)
        try:
            rows, faults = read(content, name)
        except InputError:
            continue
        assert len(rows) + len(faults) <= len(content.splitlines())


def test_rows_with_too_many_or_few_fields_are_faults(read):
    rows, faults = read("id,text\n1,a\n2,b, c\n3\n4,d\n")
    assert rows == [("1", "a"), ("4", "d")]
    assert faults == {
        1: "line 3 has 3 field(s), and the header has 2",
        2: "line 4 has 1 field(s), and the header has 2",
    }


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a;b\n1,5;2.000,25\n-3;1.500\n", [(1.5, 2000.25), (-3, 1500)]),
        ('a,b\n1.5,"2,000.25"\n-3,"1,500"\n', [(1.5, 2000.25), (-3, 1500)]),
        ("a;b\n1.5;1.500\n", [(1.5, 1.5)]),
    ],
)
def test_the_decimal_mark_is_the_one_that_the_numbers_prove(read, content, expected):
    rows, _ = read(content, task="tabular", id=None, columns=[])
    assert [tuple(map(float, row)) for row in rows] == expected


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (CLEAN.encode("cp1252"), {}, "not UTF-8 text, near .*Caf"),
        ('id,text\n1,"open\n2,b\n', {}, r"t\.csv:2: the row that starts here"),
        ("id,txet\n1,a\n", {}, "no column text. Did you mean txet"),
        ("id,text,text\n1,a,b\n", {}, "2 columns named text"),
        ("id,a,b\n1,a,b\n", {"columns": []}, r"Set data\.columns"),
        ("a review\nanother\n", {"id": None, "columns": []}, "may have no header"),
        ("1.5,2\n3,4\n", {"id": None, "columns": [], "task": "tabular"}, "may have no header"),
        ("a;b\n1,500;2\n", {"id": None, "columns": [], "task": "tabular"}, "'1,500' in the column a could have"),
        ('[{"id": 1, "text": "a"}]', {"name": "t.json"}, "not JSON Lines"),
        (gzip.compress(CLEAN.encode())[:-9], {"name": "t.csv.gz"}, "not a whole gzip file"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused_with_the_cause(read, content, settings, message):
    with pytest.raises(InputError, match=message):
        read(content, **settings)


def test_a_line_past_the_limit_is_refused(read):
    with pytest.raises(InputError, match=r"t\.csv:2: the line is over the limit"):
        read("id,text\n" + "x" * (MAX_LINE + 1))


@pytest.mark.parametrize(("name", "content"), [("t.csv", ""), ("t.csv", "id,text\n"), ("t.jsonl", "\n")])
def test_a_file_without_rows_gives_no_shards(read, name, content):
    assert read(content, name) == ([], {})


def test_json_lines_keep_their_good_rows(read):
    lines = ['{"id": "00042", "text": "a"}', "", "{broken", '{"ID": 7, "Text": 5}', "[1]", '{"id": 8, "text": {}}']
    rows, faults = read("\r\n".join(lines).encode("utf-8-sig"), "t.jsonl")
    assert rows == [("00042", "a"), ("7", "5")]
    assert [fault[:24] for fault in faults.values()] == [
        "line 3 is not valid JSON",
        "line 5 is not a JSON obj",
        "text is not a single val",
    ]
