from unittest import mock

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from lobule import InputError
from lobule.columns import find_column
from lobule.io.tables import read_table, write_table

CLEAN = "Patient ID,size,site\n007,1.5,A\n008,,B\n010,1234.25,A\n"
EXPECTED = pd.DataFrame(
    {"Patient ID": ["007", "008", "010"], "size": [1.5, np.nan, 1234.25], "site": ["A", "B", "A"]}
)


def read(text, tmp_path, /, **options):
    (tmp_path / "t.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_table(tmp_path / "t.csv", **options).reset_index(drop=True)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        '"Patient ID" "size" "site"\n"007" 1.5 "A"\n"008" NA "B"\n"010" 1234.25 "A"\n',
        '"Patient ID" "size" "site"\n"007" 1,5 "A"\n"008" NA "B"\n"010" 1234,25 "A"\n',
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace("1234.25", '"1,234.25"'),
        CLEAN.replace(",", " , "),
        "Breast study, 2024\n\n" + CLEAN,
        "Who,Imaging,\n" + CLEAN.replace("site\n", "site\n,mm,A=main B=branch\n"),
        CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace(",,", ",NA,"),
        CLEAN.replace(",,", ",NC,"),
        CLEAN.replace(",,", ",-,"),
        CLEAN + "\n,617.9,\n",
        CLEAN + "Mean,617.9,\nStDev,871.7,\nN,2,\n",
        CLEAN + "\nExported from the registry\n",
        CLEAN.replace("010", "Patient ID,size,site\n010"),
    ],
)
def test_a_table_as_people_save_it(text, tmp_path):
    assert_frame_equal(read(text, tmp_path), EXPECTED)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_excels_encodings(encoding, tmp_path):
    table = read("id;Réponse €\n1;complète\n".encode(encoding), tmp_path)
    assert table.to_dict("list") == {"id": ["1"], "Réponse €": ["complète"]}


@pytest.mark.parametrize("quote", ['"', ""])
@pytest.mark.parametrize("separator", [" ", "\t"])
def test_rs_write_table_with_row_names(quote, separator, tmp_path):
    lines = ["'id' 'size' 'site'", "'1' 'P7' 1.5 'A'", "'2' 'P8' NA 'B'", ""]
    table = read("\n".join(lines).replace("'", quote).replace(" ", separator), tmp_path)
    assert list(table) == ["Unnamed: 0", "id", "size", "site"]
    assert table.iloc[0].tolist() == [1, "P7", 1.5, "A"]


def test_nc_is_no_change_only_among_response_classes(tmp_path):
    table = read("id,response,side\n1,PR,L\n2,NC,NC\n3,PD,R\n", tmp_path)
    assert (table.response.count(), table.side.count()) == (3, 2)


def test_a_percentage_is_the_number_shown_in_csv_and_in_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active["B3"], book.active["C3"] = "id", "Ki67"
    cells = [(0.1, "0%"), (0.355, "0.0%"), (20, "General"), ("40%", "@"), (7, '0"%"'), (0.07, "0%")]
    for row, (value, form) in enumerate(cells, 4):
        book.active.cell(row, 2, f"P{row}")
        book.active.cell(row, 3, value).number_format = form
    book.save(tmp_path / "b.xlsx")
    typed = read("id,Ki67\na,10%\nb,35.5%\nc,20\nd,40 %\ne,7%\nf,7%\n", tmp_path)
    assert list(typed.Ki67) == [10, 35.5, 20, 40, 7, 7]
    assert list(read_table(tmp_path / "b.xlsx").Ki67) == list(typed.Ki67)


def test_a_heading_merged_over_two_rows_names_its_column(tmp_path):
    text = "Patient ID,Receptors,,Response,\n,ER,PR,pCR,RCB\n1001,1,0,1,0\n1002,0,0,0,2\n"
    assert list(read(text, tmp_path, wanted=["pCR"])) == ["Patient ID", "ER", "PR", "pCR", "RCB"]


def test_the_heading_of_a_group_does_not_pass_for_its_first_column(tmp_path):
    text = "Receptors,,,Response,\nPatient ID,ER,PR,RCB,pCR\n1001,1,0,0,1\n1002,0,0,2,0\n"
    table = read(text, tmp_path, wanted=["Response"])
    assert (list(table), len(table)) == (["Patient ID", "ER", "PR", "RCB", "pCR"], 2)


def test_parquet(tmp_path):
    EXPECTED.to_parquet(tmp_path / "t.parquet")
    assert_frame_equal(read_table(tmp_path / "t.parquet").reset_index(drop=True), EXPECTED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('id,size\n1,"1,234"\n', "decimal or a thousands"),
        ("id;days\n1;845\n2;930\n3;1.193\n", "decimal or a thousands"),
        ("id,box\n1,rows=1:2,columns=1:2\n", "Line 2 has more cells"),
        ('id,note\n1,"open\n2,b\n', "quotation mark"),
        ("id;a;b\n1;1.234.567;0.5\n2;12.345.678;0.25\n", "decimals for thousands"),
        ("id;a\n1;1.234.567\n2;0.25\n", "decimals for thousands"),
        ("id,size\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_an_ambiguous_or_broken_table_is_refused(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(text, tmp_path)


def test_sparse_rows_of_a_manifest_are_data(tmp_path):
    text = "patient,path,box\n,exams/a,\nP2,exams/b,rows=1\n\n,exams/c d,\n"
    assert list(read(text, tmp_path, text=True)["path"]) == ["exams/a", "exams/b", "exams/c d"]


def test_odd_first_and_last_rows_are_data(tmp_path):
    assert len(read("path,mask\nP1,m.nii\nP2,n.nii\nP2 repeat,\n", tmp_path)) == 3
    assert len(read("id,a,b\nP1,pending,pending\nP2,1,2\nP3,3,4\n", tmp_path)) == 3


def test_numbers_stay_numbers_and_codes_stay_text(tmp_path):
    table = read("ID,original_glcm_Id,code,lot,score\n1,0.5,01,1_2,<5\n2,1,02,1_3,7\n", tmp_path)
    assert list(table.select_dtypes("number")) == ["original_glcm_Id"]


def test_repeated_names_do_not_pass_for_one(tmp_path):
    with pytest.raises(InputError, match=r"no column 'size'.*size \(2\)"):
        find_column(read("id,size,size\n1,2,3\n", tmp_path), "size")


def test_sheets_are_chosen_by_their_columns_and_joined_by_their_key(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheets = {"ages": [(1001, 40), (1002, 50)], "pCR": [(1002, 1), (1001, 0)]}
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in [("SUBJECTID", name), *rows]:
            sheet.append(row)
    book.save(tmp_path / "b.xlsx")
    joined = read_table(tmp_path / "b.xlsx", wanted=["Ages", "pcr"])
    assert joined.to_numpy().tolist() == [["1001", 40, 0], ["1002", 50, 1]]
    assert list(read_table(f"{tmp_path}/b.xlsx#pCR")) == ["SUBJECTID", "pCR"]
    with pytest.raises(InputError, match="any of the sheets ages, pCR"):
        read_table(tmp_path / "b.xlsx")


IDS = st.text("=+-@'\",;\t 07aé./", min_size=1, max_size=6).map(str.strip).filter(bool)


@given(st.lists(st.tuples(IDS, st.floats(allow_nan=False, allow_infinity=False)), min_size=1))
def test_what_is_written_reads_back_and_is_no_formula(tmp_path_factory, rows):
    path, table = (
        tmp_path_factory.mktemp("t") / "t.csv",
        pd.DataFrame(rows, columns=["patient", "x"]),
    )
    write_table(table.assign(exam="1"), path)
    assert read_table(path)[["patient", "x"]].to_numpy().tolist() == table.to_numpy().tolist()
    assert not pd.read_csv(path, dtype=str)["patient"].str.match(r"[=+\-@]").any()


@given(
    st.lists(
        st.tuples(st.none() | st.text('ab ,"\né'), st.floats(), st.integers(-9, 9)), max_size=6
    )
)
def test_a_frame_is_written_as_pandas_writes_it(tmp_path_factory, rows):
    path, table = (
        tmp_path_factory.mktemp("t") / "t.csv",
        pd.DataFrame(rows, columns=["a", "x", "n"]),
    )
    table = table.assign(even=table["n"] % 2 == 0, some=table["n"].astype("Int64").replace(0, None))
    for columns in (list(table), ["x", "n"], ["x"], ["a"], ["some"]):
        with mock.patch("lobule.io.tables.write._CELLS_AT_ONCE", 10):
            write_table(table[columns], path)
        assert path.read_bytes().decode() == table[columns].to_csv(index=False, lineterminator="\n")


def test_the_duke_workbook_with_its_three_header_rows(reference):
    table = read_table(reference / "tables/duke/Clinical_and_Other_Features.xlsx")
    scores = table["Oncotype score"]
    assert (len(table), scores.count(), (scores >= 31).sum()) == (922, 261, 23)


def test_a_sheet_without_ids_is_named_when_it_is_chosen(tmp_path, caplog):
    with pd.ExcelWriter(tmp_path / "b.xlsx") as book:
        pd.DataFrame({"patient": ["a1"], "pCR": [1]}).to_excel(book, sheet_name="Data", index=False)
        pd.DataFrame({"Response": ["pCR"]}).to_excel(book, sheet_name="Legend", index=False)
    with caplog.at_level("INFO"):
        read_table(tmp_path / "b.xlsx", wanted=["pCR"])
        assert not caplog.text
        read_table(tmp_path / "b.xlsx", wanted=["Response"])
    assert 'Read the sheet Legend. To read another, give "b.xlsx#SHEET".' in caplog.text


def test_a_data_dictionary_is_no_rival_of_the_sheet_that_it_describes(tmp_path):
    book = openpyxl.Workbook()
    for row in [("HR", "Receptor status", "Number"), (None, "0 = no"), (None, "1 = yes")]:
        book.active.append(row)
    sheet = book.create_sheet("Data")
    for row in [("SUBJECTID", "HR"), (1001, 1), (1002, 0)]:
        sheet.append(row)
    book.save(tmp_path / "b.xlsx")
    assert list(read_table(tmp_path / "b.xlsx", wanted=["HR"]).HR) == [1, 0]


def test_a_long_table_keeps_each_cell_in_its_place(tmp_path):
    values = np.random.default_rng(0).normal(size=(300, 4))
    values[::7, 2] = np.nan
    table = pd.DataFrame(values, columns=[*"abcd"]).assign(note='two\nlines, "é"')
    table.rename_axis("patient").to_csv(tmp_path / "long.csv")
    found = read_table(tmp_path / "long.csv")
    np.testing.assert_array_equal(found[[*"abcd"]], values)
    assert found["patient"].tolist() == list(map(str, range(300)))
    assert set(found["note"]) == {'two\nlines, "é"'}
