"""Amounts of money and two-digit years give the right values, or a message that names the doubt."""

import pandas as pd
import pytest

from widemargin._tables.options import TableOptions, WarningNote
from widemargin._tables.reader import read_table


@pytest.fixture
def read(tmp_path):
    def read(*cells, delimiter=",", beside="x", **options):
        lines = [f"value{delimiter}other", *(f'"{cell}"{delimiter}"{beside}"' for cell in cells)]
        (tmp_path / "table.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
        return read_table(tmp_path / "table.csv", TableOptions(**options))

    return read


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("form", ["${} ", " $ {} ", "US${}", "£{}", "¥{}", "\uffe5{}", "₹{}", "USD {}"])
def test_a_comma_groups_thousands_after_a_currency_that_takes_a_point(read, form, delimiter):
    table = read(*map(form.format, ["980", "15,620", "28,760"]), delimiter=delimiter)
    assert table.frame["value"].tolist() == [980, 15620, 28760]
    assert any("'value'" in note and "groups thousands" in note for note in table.notes)


@pytest.mark.parametrize("amount", ["14,060 USD", "14,060$", "€14,060"])
def test_other_amounts_are_grouped_where_commas_separate_the_cells(read, amount):
    assert read(amount, amount).frame["value"].tolist() == [14060] * 2


def test_negative_amounts_and_cells_without_the_sign(read):
    cells = "2,500", "($15,620)", "-$1,000", "$-3,000", "$0"
    assert read(*cells).frame["value"].tolist() == [2500, -15620, -1000, -3000, 0]


def test_money_settles_the_other_columns(read):
    assert read("$15,620", "$1,000", beside="1,200").frame["other"].tolist() == [1200, 1200]


@pytest.mark.parametrize("price", ["€1,936", "1,799 €", "€ 1,799", "R$ 5,799", "1,799 $", "1,085 USD", "$15.620"])
def test_prices_that_may_have_three_decimals_stay_ambiguous(read, price):
    with pytest.raises(ValueError, match="--decimal"):
        read(price, price, delimiter=";")


@pytest.mark.parametrize(
    "evidence", [{"decimal": ","}, {"beside": "2,5"}, {"habits": {"delimiter": ";", "decimal": ","}}]
)
def test_a_known_decimal_comma_outweighs_the_currency(read, evidence):
    assert read("$1,250", "$3,500", delimiter=";", **evidence).frame["value"].tolist() == [1.25, 3.5]


@pytest.mark.parametrize("form", ["%d-%b-%y", "%m/%d/%y", "%d.%m.%y", "%b %d, %y", "%d/%m/%y %H:%M"])
def test_births_on_both_sides_of_the_centurys_cut_are_refused(read, form):
    births = pd.to_datetime([f"{year}-03-25" for year in range(1944, 2000, 5)])
    with pytest.raises(ValueError, match=r"'value' has two-digit years, such as .*44.* on line 2.*four digits"):
        read(*births.strftime(form))


@pytest.mark.parametrize("flag", [{"date_order": "dmy"}, {"wanted": ["Value"]}, {"habits": {}}])
def test_a_flag_or_a_model_settles_a_long_span(read, flag):
    table = read("26/03/70", "21/05/44", **flag)
    assert table.frame["value"].dt.year.tolist() == [1970, 2044]
    assert any(isinstance(note, WarningNote) for note in table.notes) == ("habits" not in flag)


def test_two_digit_years_among_full_ones_are_refused_if_they_land_far_away(read):
    with pytest.raises(ValueError, match="two-digit years, such as '2-Feb-43' on line 3"):
        read("1-Jan-1944", "2-Feb-43", "3-Mar-1950")


def test_the_files_of_a_folder_are_checked_together(tmp_path):
    for year in (44, 70):
        (tmp_path / f"born{year}.csv").write_text(f"born,premium\n1-Jan-{year},5\n2-Jan-{year},6\n")
    with pytest.raises(ValueError, match="two-digit years"):
        read_table(tmp_path)


def test_other_two_digit_years_are_read_with_a_note(read):
    table = read("1-Jan-98", "2-Feb-24", "3-Mar-45")
    assert table.frame["value"].dt.year.tolist() == [1998, 2024, 2045]
    assert any("'value': two-digit years were read as 1969 to 2068" in note for note in table.notes)


def test_full_years_may_span_any_time(read):
    table = read("1-Jan-1901", "2-Feb-2024")
    assert table.frame["value"].dt.year.tolist() == [1901, 2024] and not table.notes
