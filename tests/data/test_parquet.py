"""A Parquet file's values arrive as stored, also inside lists and structs, or the run stops."""

from decimal import Decimal

import polars as pl
import pytest

import orchestrate
from orchestrate import InputError


@pytest.fixture
def as_json(tmp_path):
    def as_json(column):
        pl.DataFrame({"v": column}).write_parquet(tmp_path / "a.parquet")
        (batch,) = orchestrate.batches(orchestrate.read(tmp_path / "a.parquet"), format="json")
        return batch.body.decode()

    return as_json


def test_a_narrow_float_gains_no_digits_however_deep_it_lies(as_json):
    dtype = pl.List(pl.Struct({"rate": pl.Float32, "pair": pl.Array(pl.Float32, 2)}))
    column = pl.Series([[{"rate": 0.1, "pair": [0.7, None]}]], dtype=dtype)
    assert as_json(column) == '[{"v":[{"rate":0.1,"pair":[0.7,null]}]}]'


def test_nanoseconds_in_a_list_are_never_cut(as_json):
    moments = pl.List(pl.Datetime("ns"))
    assert as_json(pl.Series([[10**9]]).cast(moments)) == '[{"v":["1970-01-01T00:00:01"]}]'
    with pytest.raises(InputError, match='"v" has nanoseconds'):
        as_json(pl.Series([[10**9 + 1]]).cast(moments))


def test_a_date_beyond_the_calendar_is_named(as_json):
    with pytest.raises(InputError, match="year 10183"):
        as_json(pl.Series([3_000_000], dtype=pl.Int32).cast(pl.Date))


def test_a_folder_as_spark_writes_it_is_one_source(tmp_path):
    pl.DataFrame({"pay": [Decimal("1.50")]}).write_parquet(tmp_path / "part-0.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert [row.pay for row in orchestrate.read(tmp_path)] == [Decimal("1.50")]
