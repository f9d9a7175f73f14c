"""The interval that each count of firings covers, and what absent rows and odd cells mean."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gillespie_dask as gd
from gillespie_dask.inference.data.series import read_data

MODEL = gd.Model(
    calendar="2021-01-01",
    axes={"age": ["young", "old"]},
    species={"I[age]": 5, "days": 0},
    parameters={"tested[age]": 10},
    reactions={"infect[age]": "0 -> I[age] @ 1"},
    events={"tick": {"every": 1, "first": 0.5, "set": {"days": "days + 1"}}},
    observations={
        "cases[age]": "poisson(infect[age])",
        "ticks": "poisson(tick)",
        "weekly": {"law": "poisson(sum(infect))", "over": 7},
        "ill": "poisson(sum(I))",
        "load": "normal(sum(I), 1)",
        "positive[age]": "binomial(tested[age], 0.5)",
    },
)
EVERY_CHOICE = [None, "unobserved", "counted", "zero"]


def table(**columns):
    """A frame with a row for each time that any column has. A list of times stands for threes."""
    series = {
        name: pd.Series(cells if isinstance(cells, dict) else dict.fromkeys(cells, 3), dtype=object)
        for name, cells in columns.items()
    }
    return pd.DataFrame(series).sort_index().rename_axis("time")


def by_age(**columns):
    return (
        table(**columns).rename_axis(columns="age").stack().dropna().rename("cases").reset_index()
    )


def read(times, name="ticks", t_start=0, gaps=None):
    return read_data(table(**{name: times}), MODEL.network, t_start, gaps)


def counts(data, name="ticks", gaps=None, t_start=0):
    """Each value by the beginning and the end of its interval."""
    series = read_data(data, MODEL.network, t_start, gaps)
    column = series.observation.index(name)
    rows = zip(series.begins[:, column], series.times, series.values[:, column], strict=True)
    return {(begin, end): value for begin, end, value in rows if not np.isnan(value)}


def lengths(data, name="ticks", gaps=None):
    return [end - begin for begin, end in counts(data, name, gaps)]


def days(*dates):
    return MODEL.network.calendar.days([f"2021-{date}" for date in dates])


@pytest.mark.parametrize("name", ["ticks", "cases[old]"])
def test_a_count_at_the_very_start_is_refused(name):
    with pytest.raises(gd.Error, match="row 1: .* 2021-01-01 is the very start.* END of its"):
        read([0, 7, 14], name)
    assert read([0, 7, 14], name, t_start=-7).times.tolist() == [0, 7, 14]


def test_a_level_has_no_interval():
    assert read([0, 7, 14, 28], "ill").times.tolist() == [0, 7, 14, 28]


@pytest.mark.parametrize(
    ("times", "absent"),
    [
        ([7, 14, 28, 35], [21]),
        ([1, 2, 3, 4, 7, 8], [5, 6]),
        ([7, 13, 21, 28, 35, 49, 56], [42]),  # with a report that came a day early
        ([0.1, 0.2, 0.3, 0.5], [0.4]),
        ([21, 28, 35], [7, 14]),
        ([10, 17, 24], [3]),
        ([1, 2, 3, 5, 7, 9, 10, 11, 12], [4, 6, 8]),  # too few to be a pace of their own
        (days("02-01", "03-01", "05-01", "06-01"), days("04-01")),
        (days("01-31", "03-31", "04-30", "05-31"), days("02-28")),
    ],
)
def test_absent_rows_need_a_choice(times, absent):
    with pytest.raises(gd.Error, match="no row for .* gaps='unobserved' .* gaps='counted'"):
        read(times)
    assert read(times, gaps="counted").times.tolist() == times
    data = read(times, gaps="unobserved")
    is_empty = np.isnan(data.values[:, 0])
    assert data.times[~is_empty].tolist() == times
    assert data.times[is_empty] == pytest.approx(absent)
    previous = np.append(0, data.times[:-1])
    assert data.begins[~is_empty, 0].tolist() == previous[~is_empty].tolist()


@pytest.mark.parametrize(
    "times",
    [
        [5, 12, 19, 26],
        [1, 3, 6, 10, 15],
        [2, 4, 7, 9, 11, 14],
        [7, 21],
        [31, 59, 90, 120, 151, 181],
        days("01-31", "02-28", "03-31", "04-30"),
        days("04-01", "07-01", "10-01"),
    ],
)
def test_even_monthly_and_irregular_data_needs_none(times):
    assert lengths(table(ticks=times)) == np.diff(times, prepend=0).tolist()


def test_a_row_with_no_value_at_all_ends_an_interval():
    burn_in = table(ticks={21: None, 28: 1, 35: 2, 42: 3})
    assert lengths(burn_in) == lengths(burn_in, gaps="counted") == [7, 7, 7]
    mixed = table(ticks={1: 1, 2: 1, 3: None, 4: 1, 7: 1, 8: 1})
    assert lengths(mixed, gaps="counted") == [1, 1, 1, 3, 1]


def test_a_blank_row_belongs_to_its_own_label_unless_it_has_none():
    rows = by_age(young=[1, 2, 3, 5], old=[1, 2, 3, 5])
    for label, old in (("young", 2), (None, 1)):
        data = pd.concat([rows, pd.DataFrame({"time": [4], "age": [label]})])
        assert lengths(data, "cases[young]", "counted")[-1] == 1
        assert lengths(data, "cases[old]", "counted")[-1] == old


@pytest.mark.parametrize("gaps", EVERY_CHOICE)
@pytest.mark.parametrize("other", [range(1, 29), [17], [14, 28]])
def test_weekly_counts_stay_weekly_beside_other_rows(other, gaps):
    assert lengths(table(ticks=[7, 14, 21, 28], ill=other), gaps=gaps) == [7] * 4


def test_a_day_without_any_value_does_not_cut_a_week():
    data = table(ticks=[7, 14, 21], ill={day: None if day == 10 else 4 for day in range(1, 22)})
    assert lengths(data) == lengths(data, gaps="unobserved") == [7, 7, 7]


def test_an_irregular_region_is_read_as_if_it_were_alone():
    young, old = [2, 3, 6, 10, 15], [1, 4, 5, 12, 14]
    alone = counts(by_age(young=young), "cases[young]")
    assert [end - begin for begin, end in alone] == [2, 1, 3, 4, 5]
    assert counts(by_age(young=young, old=old), "cases[young]", "counted") == alone
    for other in (old, range(1, 16)):
        assert (
            counts(table(**{"cases[young]": young, "cases[old]": other}), "cases[young]") == alone
        )


def test_regions_may_keep_different_paces():
    data = by_age(young=[7, 14, 21], old=range(1, 22))
    assert lengths(data, "cases[young]") == [7, 7, 7]
    assert lengths(data, "cases[old]") == [1] * 21


times_of_a_column = st.lists(st.integers(1, 40), min_size=1, max_size=14, unique=True)


@given(times_of_a_column, times_of_a_column, st.sampled_from(EVERY_CHOICE[:3]))
def test_another_column_changes_no_interval_unless_it_leaves_one_cell_empty(ticks, ill, gaps):
    def reading(data):
        try:
            return counts(data, gaps=gaps)
        except gd.Error as error:
            if "ticks counts firings" not in str(error):
                raise

    alone, beside = reading(table(ticks=ticks)), reading(table(ticks=ticks, ill=ill))
    if gaps == "counted":
        assert None not in (alone, beside)
    if (
        alone is not None
        and beside is not None
        and (gaps == "counted" or len({*ill} - {*ticks}) > 1)
    ):
        assert beside == alone


@pytest.mark.parametrize("gaps", EVERY_CHOICE)
@pytest.mark.parametrize("beside", [{}, {"ill": range(1, 43)}])
def test_daily_counts_may_turn_weekly(beside, gaps):
    data = table(ticks=[*range(1, 15), 21, 28, 35, 42], **beside)
    assert lengths(data, gaps=gaps) == [1] * 14 + [7] * 4


def test_a_gap_is_measured_by_the_pace_around_it():
    data = table(ticks=[*range(1, 15), 21, 28, 35, 49, 56])
    with pytest.raises(gd.Error, match="with no row for 2021-02-12"):
        lengths(data)
    assert lengths(data, gaps="unobserved") == [1] * 14 + [7] * 5


def test_a_weekend_needs_a_choice_but_one_empty_cell_does_not():
    weekdays = [day for day in range(1, 16) if day % 7 not in (6, 0)]
    data = table(ticks=weekdays, ill=range(1, 16))
    with pytest.raises(gd.Error, match="row 8: ticks counts firings, .* no value for 2021-01-08"):
        lengths(data)
    assert lengths(data, gaps="counted") == np.diff(weekdays, prepend=0).tolist()
    assert lengths(data, gaps="unobserved") == [1] * 11
    assert lengths(table(ticks=[1, 2, 4, 5], ill=range(1, 6))) == [1] * 4
    assert lengths(table(ticks=[7, 21], ill=[7, 14, 21])) == [7, 7]


@pytest.mark.parametrize("gaps", [None, "unobserved"])
def test_a_burn_in_before_uneven_counts_is_refused_until_it_has_an_end(gaps):
    uneven = dict.fromkeys([64, 67, 72, 74, 81, 85], 3)
    with pytest.raises(gd.Error, match="row 1: ticks .* all the time since the start"):
        lengths(table(ticks=uneven), gaps=gaps)
    assert lengths(table(ticks={60: None} | uneven), gaps=gaps) == [4, 3, 5, 2, 7, 4]


def test_a_burn_in_leaves_each_column_its_own_pace():
    data = table(**{"ticks": [63, 70, 77], "cases[old]": range(57, 78)})
    assert lengths(data, gaps="unobserved") == [7, 7, 7]
    assert lengths(data, "cases[old]", "unobserved") == [1] * 21


def test_rows_that_other_labels_have_may_be_zeros():
    data = by_age(old=range(1, 9), young={2: 1, 7: 1})
    with pytest.raises(gd.Error, match=r"cases\[young\] counts firings, and has no row for .*zero"):
        lengths(data, "cases[young]")
    expected = {(day - 1, day): day in (2, 7) for day in range(1, 9)}
    assert counts(data, "cases[young]", "zero") == expected
    assert lengths(data, "cases[young]", "unobserved") == [1, 1]
    assert lengths(data, "cases[young]", "counted") == [2, 5]
    assert sum(counts(by_age(old=[1, 2, 3]), "cases[young]", "zero").values()) == 0
    with pytest.raises(gd.Error, match="has no row for 2021-01-05"):
        lengths(by_age(old=range(1, 9), young=[1, 2, 3]), "cases[young]")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({3: 1, 5: 2, 8: 4}, [0, 0, 1, 0, 2, 0, 0, 4]),
        ({1: 1, 2: 2, 3: 3, 4: 4, 6: 5, 8: 6, 10: 7}, [1, 2, 3, 4, 0, 5, 0, 6, 0, 7]),
        ({14: 1, 21: 2, 28: 3, 42: 4}, [0, 1, 2, 3, 0, 4]),
        ({50: None, 52: 1, 53: 2, 54: 3, 56: 4}, [0, 1, 2, 3, 0, 4]),
    ],
)
def test_zeros_reach_back_to_the_start_or_to_a_blank_row(cells, expected):
    found = counts(table(ticks=cells), gaps="zero")
    assert list(found.values()) == expected
    assert len({end - begin for begin, end in found}) == 1


def test_a_dash_needs_a_choice_among_firings_only():
    cells = {7: 1, 14: 2, 21: "-", 28: 3, 35: "-"}
    with pytest.raises(gd.Error, match="row 3: the dash in column 'ticks' .* gaps='zero'"):
        counts(table(ticks=cells))
    assert list(counts(table(ticks=cells), gaps="zero").values()) == [1, 2, 0, 3, 0]
    assert lengths(table(ticks=cells), gaps="unobserved") == [7, 7, 7]
    assert lengths(table(ticks=cells), gaps="counted") == [7, 7, 14]
    assert len(counts(table(ill=cells), "ill", "zero")) == 3


def test_gaps_may_differ_by_observation():
    data = table(**{"ticks": [1, 2, 3, 6], "cases[old]": [1, 2, 3, 6]})
    gaps = {"ticks": "counted", "cases": "zero"}
    assert lengths(data, gaps=gaps) == [1, 1, 1, 3]
    assert lengths(data, "cases[old]", gaps) == [1] * 6
    with pytest.raises(gd.Error, match=r"cases\[old\] counts firings"):
        lengths(data, gaps={"ticks": "counted"})


@pytest.mark.parametrize(
    ("gaps", "message"),
    [
        ("skip", "gaps must be 'unobserved', 'counted' or 'zero', .* got 'skip'"),
        ({"ticks": 0}, "gaps must be"),
        ({"tick": "zero"}, "'tick' is no observation; did you mean 'ticks'"),
        ({"ill": "zero"}, "ill counts no firings"),
    ],
)
def test_another_choice_is_refused(gaps, message):
    with pytest.raises(gd.Error, match=message):
        read([7], gaps=gaps)


def test_over_leaves_no_doubt():
    data = table(weekly=[8, 9, 10, 11, 20, 63])
    assert lengths(data, "weekly") == lengths(data, "weekly", "counted") == [7] * 6
    with pytest.raises(
        gd.Error, match="row 1: weekly .* from 2020-12-30, which is before the start"
    ):
        lengths(table(weekly=[5, 12]), "weekly")


def test_a_period_covers_just_itself():
    months = pd.DataFrame({"date": pd.PeriodIndex(["2021-03", "2021-04", "2021-06"], freq="M")})
    months["ticks"] = [1, 2, 3]
    with pytest.raises(gd.Error, match="no row for the period that ends at 2021-06-01"):
        lengths(months)
    assert lengths(months[:2]) == [31, 30]
    assert lengths(months, gaps="unobserved") == [31, 30, 30]
    assert lengths(months, gaps="zero") == [31, 30, 31, 30]
    assert lengths(months, gaps="counted") == [31, 30, 61]
    with pytest.raises(gd.Error, match="from 2021-03-01, which is before the start"):
        counts(months[:2], t_start=70)


def test_counts_that_never_fall_need_a_declaration():
    totals = dict(enumerate([4, 10, 15, 15, 25, 30, 34, 40, 45, 50], 1))
    with pytest.raises(gd.Error, match=r"ticks counts firings, and .* cumulative=\['ticks'\]"):
        counts(table(ticks=totals))
    found = counts(gd.Data(table(ticks=totals), cumulative=["ticks"]))
    assert list(found.values()) == [4, 6, 5, 0, 10, 5, 4, 6, 5, 5]
    assert sum(counts(gd.Data(table(ticks=totals), cumulative=[])).values()) == 268
    assert len(counts(table(ticks=totals)[:9])) == 9
    assert len(counts(table(ill=totals), "ill")) == 10


def test_a_running_total_counts_from_the_last_one():
    def found(cells, name="ticks", gaps=None):
        return counts(gd.Data(table(**{name: cells}), cumulative=[name]), name, gaps)

    cells = {0: 100, 1: 102, 2: None, 3: 107, 4: "<5", 6: 110}
    assert found(cells) == found(cells, gaps="unobserved") == {(0, 1): 2, (1, 3): 5, (3, 6): 3}
    assert found({30: 9, 31: 10})[0, 30] == 9
    assert found({30: 9, 31: 10}, gaps="unobserved") == {(30, 31): 1}
    assert found({3: 1, 7: 4, 10: 6, 12: 9}, "weekly") == {(0, 7): 4, (3, 10): 5}
    corrected = {1: 4, 2: 9, 3: 8, 4: 12}
    with pytest.raises(gd.Error, match="row 3: 8 in column 'ticks' is less than the running total"):
        found(corrected)
    assert found(corrected, gaps="unobserved") == {(0, 1): 4, (1, 2): 5, (3, 4): 4}


def test_a_negative_correction_is_refused_or_left_out():
    data = table(ticks={1: 4, 2: 6, 3: -3, 4: 5}, load=dict.fromkeys(range(1, 5), -1.5))
    with pytest.raises(gd.Error, match="row 3: -3 in column 'ticks' is no count.*'unobserved'"):
        counts(data)
    assert counts(data, gaps="unobserved") == {(0, 1): 4, (1, 2): 6, (3, 4): 5}
    assert len(counts(data, "load", "unobserved")) == 4


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (
            {"load": {1: "<5"}},
            "<5 in column 'load' is a limit, which only a distribution of counts",
        ),
        ({"ill": {1: "<0"}}, "a whole number from 1 to 1,000"),
        ({"ill": {1: "<2.5"}}, "a whole number from 1 to 1,000"),
        ({"ill": {1: "<5000"}}, "a whole number from 1 to 1,000"),
        ({"positive[old]": [1], "tested[old]": {1: "<5"}}, "is a parameter, and takes no limit"),
        (
            {"positive[old]": [1, 2], "tested[old]": [1], "tested[young]": [2]},
            r"positive\[old\] has a value for 2021-01-03, but the column of tested\[old\]",
        ),
    ],
)
def test_bad_limits_and_parameters_are_refused(columns, message):
    with pytest.raises(gd.Error, match=message):
        read_data(table(**columns), MODEL.network, 0)


def test_a_filter_shows_what_it_understood():
    data = table(ticks=[7, 14, 28, 35], ill=[3, 4, 5, 6])
    shown = " ".join(repr(gd.Filter(MODEL, data, gaps="unobserved")).split())
    assert (
        "ticks: 2021-01-08 to 2021-02-05, every 7 to 14 days, each over 7 days, 1 missing" in shown
    )
    assert "ill: 2021-01-04 to 2021-01-07, every 1 day, none missing, 4 values" in shown
    assert "each over 7 to 14 days, none missing" in repr(gd.Filter(MODEL, data, gaps="counted"))


def test_a_long_gap_is_found_though_rounded_times_make_it_no_whole_multiple():
    months = np.round(np.r_[1:13, 48:60] / 12, 3)
    data = table(ticks=months.tolist())
    with pytest.raises(gd.Error, match="row 13: ticks counts firings.* otherwise evenly spaced"):
        lengths(data)
    assert lengths(data, gaps="unobserved") == pytest.approx([1 / 12] * 24, abs=0.001)
    assert lengths(data, gaps="counted")[12] == 3
    assert lengths(data, gaps="zero") == pytest.approx([1 / 12] * 59, rel=0.2)


def by_day(**columns):
    """Return data whose rows are the days that end at these times."""
    frame = table(**columns)
    frame.index = pd.Timestamp("2020-12-31") + pd.to_timedelta(frame.index, "D")
    return gd.Data(frame, period="day")


@pytest.mark.parametrize(
    ("reported", "covered"),
    [([7, 14, 21], [7, 7]), ([5, 8, 9, 10, 11, 12, 15, 16], [3, 1, 1, 1, 1, 3, 1])],
    ids=["weekly", "weekdays"],
)
def test_a_pattern_of_empty_periods_needs_a_choice(reported, covered):
    data = by_day(ticks=reported, ill=range(1, 22))
    with pytest.raises(gd.Error, match="ticks counts firings, and has no value for the period"):
        lengths(data)
    assert lengths(data, gaps="counted")[1:] == covered
    assert set(lengths(data, gaps="unobserved")) == {1}


def test_weekly_values_alone_in_rows_of_days_need_a_choice():
    data = by_day(ticks={day: None if day % 7 else 3 for day in range(1, 22)})
    with pytest.raises(gd.Error, match="has no value for the period"):
        lengths(data)


def test_one_stretch_of_empty_periods_is_unobserved():
    assert lengths(by_day(ticks=[1, 2, 3, 7, 8], ill=range(1, 9))) == [1] * 5


@pytest.mark.parametrize("gaps", [None, "unobserved", "zero"])
def test_a_label_that_joins_in_the_last_row_is_not_counted_from_the_start(gaps):
    data = table(**{"cases[young]": range(1, 9), "cases[old]": [8]})
    with pytest.raises(gd.Error, match=r"cases\[old\] .* its only value, at 2021-01-09, follows"):
        lengths(data, "cases[old]", gaps)
    assert lengths(data, "cases[old]", "counted") == [8]


def test_a_final_size_beside_another_observation_is_counted_from_the_start():
    assert lengths(table(ill=range(1, 9), ticks=[8])) == [8]
