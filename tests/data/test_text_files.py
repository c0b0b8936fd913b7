import csv
import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattrun.data.formats import delimited, jsonlines, layout
from wattrun.data.formats.lines import MAX_LINE
from wattrun.errors import InputError

ROWS = [("00042", "Café, then tea"), ("7", "NA")]
CLEAN = 'id,text\n00042,"Café, then tea"\n7,NA\n'
NUMBERS = {"content": "numbers", "id": None, "columns": ["a", "b"]}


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


def test_an_empty_text_in_the_first_row_is_data(read):
    assert read("id,text,kg\na,,\nb,c,2\n") == read("id,text,kg\na,,1\nb,c,2\n") == ([("a", ""), ("b", "c")], {})


def test_gzipped_files_are_read(read):
    assert read(gzip.compress(CLEAN.encode()), "t.csv.gz") == (ROWS, {})


def test_one_column_keeps_its_commas(read):
    assert read('Text\nyes, text\n"no; never"\n', id=None, columns=[]) == ([("yes, text",), ("no; never",)], {})


@given(st.lists(st.text(' ab,;"\n\r\t|é'), min_size=1, max_size=8), st.sampled_from(",;\t|"))
def test_whatever_a_csv_writer_writes_is_read_back(read, texts, separator):
    rows = [(str(index), text) for index, text in enumerate(texts)]
    csv.writer(content := io.StringIO(), delimiter=separator).writerows([("id", "text"), *rows])
    assert read(content.getvalue(), quoting="double") == (rows, {})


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
    rows, _ = read(content, **NUMBERS)
    assert rows == expected


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (CLEAN.encode("cp1252"), {}, "not UTF-8 text, near .*Caf"),
        ('id,text\n1,"open\n2,b\n', {}, r"t\.csv:2: the row that starts here"),
        ("id,text,kg\n,,-\n1,a,2.5\n", {}, "looks like units"),
        ("id,text,mass\n,[text],(kg)\n1,a,2.5\n", {}, "looks like units"),
        ("id,txet\n1,a\n", {}, "no column text. Did you mean txet"),
        ("id,text,text\n1,a,b\n", {}, "2 columns named text"),
        ("id,a,b\n1,a,b\n", {"columns": []}, r"Set data\.columns"),
        ("a review\nanother\n", {"id": None, "columns": []}, "may have no header"),
        ("1.5,2\n3,4\n", NUMBERS | {"columns": []}, "may have no header"),
        ("a;b\n1,500;2\n", NUMBERS, "'1,500' in the column a could have"),
        ("id,type,message\n1,image,a\n2,text,hello\n", {"id": None, "columns": []}, r"Set data\.columns"),
        ("id,type,message\n1,image,a\n2,text,hello\n3,text,b\n", {"id": None}, "no column text"),
        ("review\nfine\ntext\ngood\n", {"id": None, "columns": []}, "may have no header"),
        ("1,text\n2,more\n", {"id": None, "columns": []}, "may have no header"),
        ("\n" * 300 + CLEAN, {}, "no header in its first 200 lines"),
        ('id\ttext\n1\t"Best\n2\tfine\n3\t27"\n', {"name": "t.tsv"}, r"t\.tsv:2: .* 3 lines.*data\.quoting"),
        ('id,text\n1,"Best\n2,fine\n3,27"\n', {}, r"t\.csv:2: .* 3 lines.*data\.quoting"),
        ('id\ttext\n1\tfine\n2\t"Best ever"\n', {"name": "t.tsv"}, r"t\.tsv:3: .*data\.quoting"),
        ('id,text\n1,"so" good\n', {}, r"t\.csv:2: .*data\.quoting"),
        ("id,body\n1,a\n2,b\n", {"name": "t.txt", "id": None, "columns": []}, "could be a table"),
        ("id,a,b\nx,1,2\ny,3,5\n,4,7\n", NUMBERS, r"data\.totals"),
        ("id,a,b\nx,1,2\ny,3,5\nAverage,2,3.5\n", NUMBERS, r"data\.totals"),
        ("id,text\n1,a,b\n", {"max_rejected_rows": 0}, r"1 row cannot be read.*t\.csv: line 2 has 3"),
        ("t,u\n1,2\n", NUMBERS | {"columns": ["t", "T"]}, "t and T in data.columns are one column"),
        ("_id,text\n1,a\n", {}, "no column id"),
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
    lines = ['{"id": "00042", "text": "a"}', "", "{broken", '{"id": 7, "text": 5.0}', "[1]", '{"id": 8, "text": {}}']
    rows, faults = read("\r\n".join(lines).encode("utf-8-sig"), "t.jsonl")
    assert rows == [("00042", "a"), ("7", "5.0")]
    assert [fault[:24] for fault in faults.values()] == [
        "line 3 is not valid JSON",
        "line 5 is not a JSON obj",
        "text is not a single val",
    ]


def test_an_empty_text_is_a_row_and_a_blank_line_is_not(read):
    assert read('text\na\n""\n\n" "\nb\n', id=None) == ([("a",), ("",), (" ",), ("b",)], {})


def test_quotes_that_are_only_text_stay(read):
    rows, _ = read('id\ttext\n1\t"Best\n2\t"so" fine\n3\t27"\n', "t.tsv", quoting="none")
    assert rows == [("1", '"Best'), ("2", '"so" fine'), ("3", '27"')]


def test_a_txt_file_has_one_text_to_a_line(read):
    lines = ['"Yes", she said', "the text", "one; two", "12"]
    assert read("\n".join(lines), "t.txt", id=None, columns=[]) == ([(line,) for line in lines], {})


def test_the_only_column_of_words_is_the_text(read):
    assert read("stars,body\n5,good\n1,bad\n", id=None, columns=[]) == ([("good",), ("bad",)], {})


@pytest.mark.parametrize(
    ("last", "totals", "rows"),
    [("Total,4,7.5", None, 2), ("TOTAL:,,7.5", None, 2), ("Mean,2,3", True, 2), ("Total,4,7.5", False, 3)],
)
def test_a_row_of_totals_is_not_data(read, last, totals, rows):
    found, _ = read(f"shop,a,b\nx,1,2.5\ny,3,5\n{last}\n,,\n", totals=totals, **NUMBERS)
    assert found == [(1, 2.5), (3, 5), (4, 7.5)][:rows]


def test_a_row_of_gaps_is_a_row_where_gaps_are_expected(read):
    assert read("a,b\n1,2\n,\n\n3,5\n", missing="nan", **NUMBERS) == ([(1, 2), (None, None), (3, 5)], {})


def test_a_feature_that_is_also_the_id_keeps_its_spelling_there(read):
    assert read("a,b\n007,2\n", **NUMBERS | {"id": "a"}) == ([("007", 7, 2)], {})


def test_json_keys_that_look_alike_stay_apart(read):
    lines = '{"_id": "m", "id": "A", "t": 1, "T": 300}\n{"_id": "n", "T": 5}\n'
    assert read(lines, "t.jsonl", **NUMBERS | {"id": "id", "columns": ["t", "T"]})[0] == [
        ("A", 1, 300),
        (None, None, 5),
    ]


@pytest.fixture
def small_blocks(monkeypatch):
    for module in (delimited, jsonlines):
        monkeypatch.setattr(module, "BLOCK_BYTES", 16)
    for module in (layout, jsonlines):
        monkeypatch.setattr(module, "HEAD_BYTES", 16)


def test_rows_and_line_numbers_hold_across_blocks(read, small_blocks):
    rows = [(str(index), f'say "{"a" * index}",\nplease') for index in range(40)]
    csv.writer(content := io.StringIO()).writerows([("A long title above the header",), ("id", "text"), *rows, ("x",)])
    assert read(content.getvalue()) == (rows, {40: "line 83 has 1 field(s), and the header has 2"})


def test_json_ids_that_change_type_far_down_lose_nothing(read, small_blocks):
    lines = [f'{{"id": {id}, "text": "a"}}' for id in [*range(20), 2**70, '"x"']]
    assert [id for id, _ in read("\n".join(lines), "t.jsonl")[0]] == [*map(str, range(20)), str(2**70), "x"]
