from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samehand.connectors.formats.common import Unreadable
from samehand.connectors.formats.dates import Dates

WHEN = datetime(2024, 3, 15, 18, 30, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "value",
    [
        *(WHEN * unit for unit in (1, 1e3, 1e6, 1e9)),
        *("1710527400", " 1710527400000 ", "1.7105274E+12", "20240315183000", "45366.7708333"),
        *("2024-03-15 18:30", "2024-03-15T19:30:00+01:00", "2024-03-15 18:30:00 UTC"),
        *("2024/3/15 18:30", "2024年3月15日 18:30", "15.03.2024 18:30", "15/03/24, 18:30"),
        *("3/15/2024 6:30 PM", "15-Mar-2024 18:30", "March 15th, 2024 at 2:30pm EDT"),
        *("Fri Mar 15 18:30:00 +0000 2024", "Fri, 15 Mar 2024 18:30:00 GMT", "18:30 15/03/2024"),
        "Fri Mar 15 2024 20:30:00 GMT+0200 (Eastern European Standard Time)",
    ],
)
def test_spellings_of_one_time(value):
    assert Dates().seconds(value) == WHEN


@pytest.mark.parametrize(
    "value", ["18:30", "March 15", "Monday", "31/02/2024", "15 Mar 2024 18:30 IST", True, [1]]
)
def test_what_is_not_a_whole_time_is_refused(value):
    with pytest.raises(Unreadable) as caught:
        Dates().seconds(value)
    assert caught.value.reason == "unreadable date"


@pytest.mark.parametrize(
    "values", [["03/04/2024"], ["24-03-15"], ["13/04/2024", "04/13/2024"], ["03.25.2024"]]
)
def test_an_ambiguous_date_names_the_option(values):
    with pytest.raises(Unreadable) as caught:
        list(map(Dates().seconds, values))
    assert "--date-order" in caught.value.detail


@given(st.dates(datetime(1972, 1, 1).date(), datetime(2060, 1, 1).date()))  # noqa: DTZ001
def test_a_stated_order_is_followed(day):
    expected = Dates().seconds(day.isoformat())
    for order, spelling in (("dmy", "%d/%m/%Y"), ("mdy", "%m.%d.%y"), ("ymd", "%y-%m-%d")):
        assert Dates(order).seconds(day.strftime(spelling)) == expected


@pytest.mark.parametrize("count", [1, 15, 16, 300])
@pytest.mark.parametrize(
    "odd",
    [
        *("2024-03-15T19:30:00+01:00", "2024-03-15T18:30:00.25Z", "2024-03-15T18:30:00"),
        *("1970-01-01T00:00:00Z", "1969-01-01T00:00:00Z", "2200-01-01T00:00:00Z", "null"),
    ],
)
def test_a_column_of_times_reads_as_each_does_alone(count, odd):
    values = ["2024-03-15T18:30:00Z"] * (count - 1) + [odd]
    assert Dates().column(values, set()) == [*map(Dates().seconds, values)]
