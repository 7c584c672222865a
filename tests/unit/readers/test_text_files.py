"""Encodings, compression and shifted or repeated columns of text tables."""

import gzip
import re
import tracemalloc

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from quick_runs import read_tables, write_file

from nicheboard.analysis import InputError, Progress
from nicheboard.analysis.readers.gene_lists import MarkerLookup, read_gene_sets
from nicheboard.analysis.readers.tables.formats import open_table
from nicheboard.analysis.readers.tables.table import wrap_data_frame
from nicheboard.analysis.readers.tables.text import open_text, read_text

WINDOWS_1252 = bytes(range(32, 256)).decode("cp1252", "ignore")
ENCODINGS = ["utf-8", "utf-8-sig", "cp1252", "utf-16"]


def read_columns(path):
    return {
        name: column.to_pylist() for name, column in open_table(path).read_table().columns.items()
    }


def write_bytes(path, content):
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    "word", ["µm", "Größe", "Ödem", "é", "Localização", "Été créée", "37°C ± 2 – ½ €"]
)
def test_open_table_decodes_a_short_table(tmp_path, word, encoding, compress):
    text = f"{word} title\r\nid\t{word}\tn\r\n1\t{word}\t2\r\n3\ta\t4\r\n"
    path = write_bytes(tmp_path / "table.txt.gz", compress(text.encode(encoding)))
    assert read_columns(path) == {"id": ["1", "3"], word: [word, "a"], "n": ["2", "4"]}


@given(st.text().filter(lambda text: text[:1] != "\ufeff"), st.sampled_from(["utf-8", "utf-16"]))
def test_read_text_round_trips_unicode(tmp_path_factory, text, encoding):
    path = write_bytes(tmp_path_factory.getbasetemp() / "text", f"a{text}".encode(encoding))
    assert read_text(path, 10**6, "") == f"a{text}"


@given(st.text(WINDOWS_1252))
def test_read_text_round_trips_windows_1252(tmp_path_factory, text):
    path = write_bytes(tmp_path_factory.getbasetemp() / "text", f"µm {text}".encode("cp1252"))
    assert read_text(path, 10**6, "") == f"µm {text}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("offset", range(4))
def test_read_text_decodes_characters_across_block_boundaries(tmp_path, encoding, offset):
    text = "a" * (2**20 - offset) + "✓🙂é,\n" * 800_000
    assert read_text(write_bytes(tmp_path / "text", text.encode(encoding)), 10**8, "") == text


def write_late_umlaut(directory, row_count, encoding):
    text = "x,note\n" + f"1,{'a' * 98}\n" * row_count + "2,Müller\n"
    return write_bytes(directory / "cells.csv", text.encode(encoding))


@pytest.mark.parametrize(("row_count", "encoding"), [(200_000, "utf-8"), (80_000, "cp1252")])
def test_open_table_decodes_a_late_non_ascii_byte(tmp_path, row_count, encoding):
    notes = open_table(write_late_umlaut(tmp_path, row_count, encoding)).read_table(["note"])
    assert (len(notes), notes.columns["note"][-1].as_py()) == (row_count + 1, "Müller")


def test_open_table_rejects_a_windows_1252_byte_after_the_sample(tmp_path):
    with pytest.raises(InputError, match="CSV UTF-8"):
        open_table(write_late_umlaut(tmp_path, 200_000, "cp1252")).read_table(["note"])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_open_text_transcodes_in_bounded_memory(tmp_path, encoding):
    line, line_count = "1,Müller\n", 3_000_000
    path = write_bytes(tmp_path / "cells.csv", (line * line_count).encode(encoding))
    with open_text(path):  # detects the encoding, from a sample of fixed size
        pass
    tracemalloc.start()
    with open_text(path) as (stream, _):
        size = sum(map(len, iter(lambda: stream.read(2**16), b"")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size == line_count * len(line.encode())
    assert peak < size / 4  # decoding the whole file at once would need at least `size`


def test_open_table_recognises_gzip_without_its_extension(tmp_path):
    path = write_bytes(tmp_path / "cells.csv", gzip.compress(b"x,y\n1,2\n"))
    assert read_columns(path) == {"x": ["1"], "y": ["2"]}


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_read_gene_sets_decodes_any_encoding(tmp_path, encoding, compress):
    path = write_bytes(
        tmp_path / "sets.gmt", compress("Entzündung\t\tCD3\tIL6\r\n".encode(encoding))
    )
    assert read_gene_sets(path, MarkerLookup(["CD3"]), Progress()) == {"Entzündung": ("CD3",)}


def test_read_text_limits_the_decompressed_size(tmp_path):
    path = write_bytes(tmp_path / "sets.gmt.gz", gzip.compress(b"a" * 10**7))
    with pytest.raises(InputError, match=r"over the limit.*Give fewer sets"):
        read_text(path, 10**6, "Give fewer sets.")


def test_read_input_strips_nul_padding_from_labels(tmp_path):
    path = write_file(tmp_path, "x,y,cell_type\n1,2,B\0\0\n3,1,B\n2,5,T\n")
    assert list(read_tables(path).cohort.cell_type_names) == ["B", "T"]


@given(
    st.lists(st.sampled_from(["A", "TMA 1, core A", "B, left, 2.tif"]), min_size=1, max_size=70),
    st.integers(0, 2),
)
def test_open_table_keeps_an_unquoted_comma_before_a_space(tmp_path_factory, images, index):
    columns = [("id", list(map(str, range(len(images))))), ("type", ["T"] * len(images))]
    columns.insert(index, ("image", images))
    lines = [dict(columns), *zip(*dict(columns).values(), strict=True)]
    path = write_file(
        tmp_path_factory.getbasetemp(), "".join(",".join(line) + "\n" for line in lines)
    )
    assert read_columns(path) == dict(columns)


@pytest.mark.parametrize(
    ("rows", "width"),
    [
        ("TMA1,A,1,2,3\nTMA1,B,4,5,6\n", 5),
        ("Core[1,1,A],1,2,3\nCore[1,2,A],4,5,6\n", 6),
        ("A, 1,1,2,3\nA, 2,4,5,6\n", 5),
        ("r1,A,1,2,\nr2,A,4,5,\n", 5),
    ],
)
def test_open_table_rejects_ambiguous_extra_entries(tmp_path, rows, width):
    with pytest.raises(InputError, match=f"header has 4 entries, but the rows have {width}"):
        read_columns(write_file(tmp_path, "image,x,y,CD3\n" + rows))


def test_open_table_reads_unique_first_entries_as_row_names(tmp_path):
    path = write_file(tmp_path, '"image","x"\n"1","A, B",5\n"2","A, B",6\n')
    assert read_columns(path) == {"unnamed": ["1", "2"], "image": ["A, B"] * 2, "x": ["5", "6"]}


def test_open_table_ignores_a_trailing_separator(tmp_path):
    path = write_file(tmp_path, "image;x\nA;1;\nA;2;\n")
    assert read_columns(path) == {"image": ["A", "A"], "x": ["1", "2"]}


def test_open_table_rejects_a_value_after_a_trailing_separator(tmp_path):
    with pytest.raises(InputError, match="row 102 has more values than the header"):
        read_columns(write_file(tmp_path, "image;x\n" + "A;1;\n" * 100 + "A;B;2\n"))


@pytest.fixture(params=["csv", "parquet", "xlsx", "frame"])
def open_repeated(request, tmp_path):
    """Return a function that opens a table with two columns x, given the second one's values."""

    def open_with_values(values):
        names = ["x", "y", "x"]
        path = tmp_path / f"cells.{request.param}"
        frame = pd.DataFrame(zip([1.5, None, 3], [4, 5, 6], values, strict=True), columns=names)
        if request.param == "frame":
            return wrap_data_frame(frame, "cells")
        if request.param == "parquet":
            columns = [column.to_numpy() for _, column in frame.items()]
            pyarrow.parquet.write_table(pa.table(columns, names=names), path)
        else:
            (frame.to_csv if request.param == "csv" else frame.to_excel)(path, index=False)
        return open_table(path)

    return open_with_values


def test_table_file_reads_identical_duplicate_columns_once(open_repeated):
    (chunk,) = open_repeated([1.5, None, 3]).iter_chunks(["y", "x"], numeric_columns=["x", "y"])
    assert list(chunk.columns) == ["y", "x"]
    assert chunk.columns["y"].to_pylist() == [4, 5, 6]
    assert chunk.columns["x"].to_pylist()[::2] == [1.5, 3]


def test_table_file_rejects_conflicting_duplicate_columns(open_repeated):
    with pytest.raises(InputError, match=re.escape("named x, and their values differ")):
        open_repeated([1.5, None, 4]).read_table()
