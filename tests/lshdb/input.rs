//! The readers of vectors and ids.

use lshdb::input::{ReadOptions, Source, read_ids};
use lshdb::{Id, Result};

use crate::support::{Data, Folder, assert_refused, npy};

/// All values, and whether any was rounded.
fn vectors(bytes: &[u8]) -> Result<(Vec<f32>, bool)> {
    let folder = Folder::new();
    let (source, mut values) = (Source::open(&[folder.write("rows.npy", bytes)], &ReadOptions::default())?, Vec::new());
    let rounded = source.read(|records, _| {
        values.extend(records.values);
        Ok(())
    })?;
    Ok((values, rounded))
}

fn ids(bytes: impl AsRef<[u8]>) -> Result<Vec<Id>> {
    read_ids(Folder::new().write("ids.txt", bytes))
}

#[test]
fn any_type_byte_order_and_memory_order_reads_as_the_same_rows() {
    let (by_row, by_column) = ([1u8, 2, 3, 4, 5, 6], [1u8, 4, 2, 5, 3, 6]);
    let files = [
        npy::array("|u1", false, "(2, 3)", by_row),
        npy::array("|i1", true, "(2, 3)", by_column),
        npy::array(">i8", false, "(2, 3)", by_row.into_iter().flat_map(|v| i64::from(v).to_be_bytes())),
        npy::array("<f2", false, "(2, 3)", by_row.into_iter().flat_map(|v| half::f16::from(v).to_le_bytes())),
        npy::array(">f8", true, "(2, 3)", by_column.into_iter().flat_map(|v| f64::from(v).to_be_bytes())),
    ];
    for file in files {
        assert_eq!(vectors(&file).unwrap(), (by_row.map(f32::from).to_vec(), false));
    }
}

#[test]
fn a_long_array_by_column_keeps_its_rows_over_several_batches() {
    let (rows, dim) = (9000, 1000);
    let value = |row: usize, column: usize| ((row * 7 + column) % 251) as u8;
    let by_column = (0..dim).flat_map(|column| (0..rows).map(move |row| value(row, column)));
    let (values, _) = vectors(&npy::array("|u1", true, &format!("({rows}, {dim})"), by_column)).unwrap();
    assert!(values.into_iter().eq((0..rows * dim).map(|at| f32::from(value(at / dim, at % dim)))));
}

#[test]
fn rounding_of_integers_beyond_float64_is_reported_for_tensors_too() {
    let header = br#"{"v":{"dtype":"I64","shape":[1,1],"data_offsets":[0,8]}}"#;
    for (number, is_rounded) in [(-(1i64 << 60) - 1, true), (i64::MIN, false), (-3, false), (i64::MAX, true)] {
        let bytes = [&(header.len() as u64).to_le_bytes()[..], header, &number.to_le_bytes()].concat();
        let folder = Folder::new();
        let source = Source::open(&[folder.write("rows.safetensors", bytes)], &ReadOptions::default()).unwrap();
        assert_eq!(source.read_all().unwrap().values, [number as f32]);
        assert_eq!(source.read(|_, _| Ok(())).unwrap(), is_rounded, "{number}");
    }
}

#[test]
fn rounding_to_float32_is_reported() {
    assert_eq!(vectors(&npy::array("<f8", false, "(1, 1)", 0.1f64.to_le_bytes())).unwrap(), (vec![0.1], true));
    assert!(vectors(&npy::array("<u8", false, "(1, 1)", ((1u64 << 60) + 1).to_le_bytes())).unwrap().1);
}

#[test]
fn a_bad_value_in_a_later_batch_is_named_with_file_row_and_column() {
    let mut data = Data { values: vec![1.0; 80_000 * 16], dim: 16 };
    data.values[70_000 * 16 + 5] = f32::NAN;
    assert_refused(vectors(&npy::float32(&data)), &["rows.npy", "row 70000, column 5", "NaN"]);
    let by_column = [1.0, 1e300, 1.0, 1.0, 1.0, 1.0].into_iter().flat_map(f64::to_le_bytes);
    assert_refused(vectors(&npy::array("<f8", true, "(2, 3)", by_column)), &["row 1, column 0", "1e300"]);
}

#[test]
fn a_file_that_holds_no_vectors_is_refused_with_the_cause() {
    let sound = npy::float32(&Data::gaussian(4, 2, 1));
    let cases: [(&[u8], &str); 9] = [
        (b"", "empty"),
        (b"1.0,2.0\n3.0,4.0\n", "not a .npy file"),
        (&sound[..sound.len() - 1], "truncated: expected 160 bytes, found 159"),
        (&sound.repeat(2), "more after the first array"),
        (&npy::array("|u1", false, "(1, 2, 2)", [0; 4]), "[1, 2, 2]"),
        (&npy::array("|u1", false, "(4, 0)", []), "dimensions"),
        (&npy::array("<c8", false, "(1, 1)", [0; 8]), "c8"),
        (&npy::array("|O", false, "(1, 1)", [0; 8]), "Python objects"),
        (&npy::array("<f4", false, "(1000000000000, 384)", [0; 8]), "truncated"),
    ];
    cases.into_iter().for_each(|(bytes, cause)| assert_refused(vectors(bytes), &["rows.npy", cause]));
}

#[test]
fn a_damaged_header_is_an_error_and_never_a_panic_or_a_large_allocation() {
    let sound = npy::float32(&Data::gaussian(4, 2, 1));
    let mut files: Vec<_> = (0..sound.len()).map(|len| sound[..len].to_vec()).collect();
    for shape in ["(4294967296, 4294967296)", "(18446744073709551615, 2)", "(0, 4294967296, 4294967296)", "(-1, 2)"] {
        files.extend([false, true].map(|by_column| npy::array("<f4", by_column, shape, [])));
    }
    files.extend(["<U4611686018427387904", "|S18446744073709551615", "|V0"].map(|d| npy::array(d, false, "(1,)", [])));
    files.push(npy::array("<f4", false, &"(".repeat(9000), []));
    files.push(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{'descr'".to_vec());
    for file in files {
        let largest = crate::support::allocations::largest_during(|| {
            assert_refused(vectors(&file), &["rows.npy"]);
            if file.starts_with(b"\x93NUMPY") {
                assert_refused(ids(&file), &["ids.txt"]);
            }
        });
        assert!(largest < 1 << 20, "{largest} bytes for {:?}", String::from_utf8_lossy(&file));
    }
}

#[test]
fn lines_are_integers_only_if_every_one_prints_as_it_is_written() {
    assert_eq!(ids("0\n 7 \n18446744073709551615\n").unwrap(), [0, 7, u64::MAX].map(Id::Int));
    for odd in ["007", "+7", "-7", "18446744073709551616", "1e5", "2101.00001", "a b", "a,", "\"hi\""] {
        assert_eq!(ids(format!("1\n{odd}\n")).unwrap(), ["1", odd].map(Id::from));
    }
}

#[test]
fn line_ends_empty_lines_and_byte_order_marks_do_not_change_the_ids() {
    let utf16: Vec<u8> = "\u{feff}é\r\n7\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = ["é\n7", "é\r\n7\r\n", "é\r7\r", "\u{feff}é\n7\n", "\né\n \n7\n\n"];
    for bytes in texts.map(str::as_bytes).into_iter().chain([&utf16[..]]) {
        assert_eq!(ids(bytes).unwrap(), ["é", "7"].map(Id::from), "{bytes:?}");
    }
}

#[test]
fn a_line_that_could_be_misread_is_refused_with_its_number() {
    assert_refused(ids("a\n\nb \n"), &["ids.txt", "line 3", "spaces"]);
    assert_refused(ids("1\n2.0\n3.000e+00\n"), &["line 2", "float"]);
    for table in ["\"1\"\n\"2\"\n", "a,\nb,\n"] {
        assert_refused(ids(table), &["line 1", "table"]);
    }
    assert_refused(read_ids(Folder::new().write("ids.CSV", "a\nb;checked\n")), &["line 2", "table"]);
    assert_refused(ids(b"a\ncaf\xe9\n"), &["line 2", "UTF-8"]);
}

#[test]
fn arrays_of_ids_hold_strings_or_integers_from_zero_up() {
    let signed = |values: [i64; 2]| npy::array("<i8", false, "(2,)", values.into_iter().flat_map(i64::to_le_bytes));
    assert_eq!(ids(signed([i64::MAX, 0])).unwrap(), [i64::MAX as u64, 0].map(Id::Int));
    assert_refused(ids(signed([1, -1])), &["row 1", "negative"]);
    let text = npy::array("<U3", false, "(2,)", "007é\0\0".chars().flat_map(|c| u32::from(c).to_le_bytes()));
    assert_eq!(ids(text).unwrap(), ["007", "é"].map(Id::from));
    assert_refused(ids(npy::array("<f8", false, "(1,)", [0; 8])), &["integers or strings"]);
    assert_refused(ids(npy::array("|u1", false, "(2, 2)", [0; 4])), &["one id a row"]);
}
