"""The file of labels, as users type it."""

import pytest

from hearwhere.edge.errors import InputError
from hearwhere.train.evaluation.labels import read_labels


def labels(folder, text):
    (folder / "a.wav").touch()
    (folder / "labels.csv").write_text(text)
    return read_labels(folder / "labels.csv")[folder / "a.wav"]


def test_columns_of_ones_own_are_ignored(tmp_path):
    (label,) = labels(tmp_path, "room,file,azimuth_deg,remarks,z\nhall,a.wav,40,loud,1.5\n")
    assert (label.azimuth_deg, label.start, label.x) == (40, None, None)


@pytest.mark.parametrize(
    ("column", "meant"), [("start_s", "start"), ("x_m", "x"), ("sorce", "source")]
)
def test_a_misspelt_column_is_not_ignored(tmp_path, column, meant):
    with pytest.raises(InputError, match=f"unknown column {column}. Did you mean {meant}"):
        labels(tmp_path, f"file,azimuth_deg,{column}\na.wav,40,1\n")


def test_radians_are_refused(tmp_path):
    with pytest.raises(InputError, match="azimuth_deg is in radians"):
        labels(tmp_path, "file,azimuth_deg\na.wav,0\na.wav,-1.5708\na.wav,0.524\n")
