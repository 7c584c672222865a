"""Reading gene sets and ligand-receptor pairs."""

import pytest
from quick_runs import NoticeRecorder, write_file

from nicheboard.analysis import InputError, Progress
from nicheboard.analysis.readers.gene_lists import (
    MarkerLookup,
    read_gene_sets,
    read_ligand_receptor_pairs,
)

MARKERS = MarkerLookup(["ITGA4", "ITGB1", "VCAM1", "HLA-DR", "Collagen I"])


@pytest.mark.parametrize(
    "text",
    [
        "ligand,receptor\nVCAM1,ITGA4_ITGB1\nCollagen I,HLA-DR\nVCAM1,ITGA4_XYZ\n",
        "From a paper\n\nid;Receptor;Ligand\r\n1;itga4+itgb1;Vcam1\r\n\r\n"
        "2;HLA_DR;collagen I\r\n3;;VCAM1\r\n",
    ],
)
def test_read_ligand_receptor_pairs_accepts_common_layouts(tmp_path, text):
    pairs = read_ligand_receptor_pairs(write_file(tmp_path, text), MARKERS, Progress())
    assert pairs == [(("VCAM1",), ("ITGA4", "ITGB1")), (("Collagen I",), ("HLA-DR",))]


def test_read_gene_sets_keeps_and_counts_the_sets_with_measured_genes(tmp_path):
    path = write_file(tmp_path, "\ufeffA\tna\tvcam1\tX\t\r\n\r\nB\t\tY\r\n")
    notices = NoticeRecorder()
    assert read_gene_sets(path, MARKERS, notices) == {"A": ("VCAM1",)}
    assert "1 of 2 gene sets" in notices.text


@pytest.mark.parametrize(
    ("read_file", "text", "message"),
    [
        (read_gene_sets, "A,na,VCAM1\n", "not a GMT file"),
        (read_gene_sets, "A\tna\tX\n", "no gene set is among"),
        (read_ligand_receptor_pairs, "a,b\nVCAM1,ITGA4\n", 'columns named "ligand" and "receptor"'),
    ],
)
def test_gene_list_reader_rejects_an_unusable_file(tmp_path, read_file, text, message):
    with pytest.raises(InputError, match=message):
        read_file(write_file(tmp_path, text), MARKERS, Progress())
