//! The benchmark formats, and damage to the formats that libraries parse. The Python tests read other programs' files.

use std::sync::Arc;

use arrow_array::types::Float32Type;
use arrow_array::{ArrayRef, ListArray, RecordBatch, RecordBatchWriter, StringArray};
use safetensors::tensor::{Dtype, TensorView};

use crate::support::allocations::largest_during;
use crate::support::assert_refused;
use crate::support::files::{all_in, bin, floats, gzip, vecs, vectors_in};

const VALUES: [f32; 6] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];

#[test]
fn the_benchmark_formats_read_as_the_same_rows() {
    let (wide, narrow) = (floats(&VALUES), VALUES.map(|value| value as u8));
    for dim in [1, 3, 6] {
        let files = [
            ("a.fvecs", vecs(&wide, dim, 4)),
            ("a.bvecs", vecs(&narrow, dim, 1)),
            ("a.fbin", bin(&wide, dim, 4)),
            ("a.u8bin", bin(&narrow, dim, 1)),
            ("a.i8bin", bin(&narrow, dim, 1)),
        ];
        for (name, bytes) in files {
            let records = vectors_in(name, bytes).unwrap();
            assert_eq!((records.dim, &records.values[..]), (dim as usize, &VALUES[..]), "{name}");
        }
    }
    assert_eq!(vectors_in("a.i8bin", bin(&[255], 1, 1)).unwrap().values, [-1.0]);
    assert!(vectors_in("a.fbin", bin(&[], 3, 4)).unwrap().is_empty());
}

#[test]
fn a_file_that_is_not_what_its_name_says_is_refused_with_the_cause() {
    let wide = floats(&VALUES);
    let (fbin, fvecs) = (bin(&wide, 3, 4), vecs(&wide, 3, 4));
    let unequal = [vecs(&wide[..8], 2, 4), vecs(&wide[..20], 5, 4)].concat();
    let cases: [(&str, &[u8], &[&str]); 11] = [
        ("a.fvecs", &fbin, &["those of .fbin"]),
        // Its size is also that of two rows of three.
        ("a.fvecs", &bin(&wide, 2, 4), &["those of .fbin"]),
        ("a.fbin", &fvecs, &["those of .fvecs"]),
        ("a.fbin", &bin(&[1; 6], 3, 1), &["those of .u8bin"]),
        ("a.fbin", &fbin[..31], &["truncated", "32 bytes", "has 31"]),
        ("a.fvecs", &fvecs[..30], &["truncated"]),
        ("a.fvecs", &unequal, &["row 1 has 5 dimensions", "have 2"]),
        ("a.fbin", &bin(&floats(&[1.0, 1.0, 1.0, f32::NAN]), 2, 4), &["row 1, column 1 is NaN"]),
        ("a.fbin.gz", &gzip(&fbin), &["decompress"]),
        ("a.parquet", b"version https://git-lfs.github.com/spec/v1\n", &["Git LFS"]),
        ("a.dat", &fbin, &["--format", "fbin"]),
    ];
    cases
        .into_iter()
        .for_each(|(name, bytes, words)| assert_refused(vectors_in(name, bytes), &[&[name], words].concat()));
}

fn table(vectors: Vec<Option<Vec<Option<f32>>>>) -> RecordBatch {
    let names: ArrayRef = Arc::new(StringArray::from_iter_values((0..vectors.len()).map(|row| format!("r{row}"))));
    let vectors: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Float32Type, _, _>(vectors));
    RecordBatch::try_from_iter([("id", names.clone()), ("v", vectors), ("name", names)]).unwrap()
}

fn columnar_files(table: &RecordBatch) -> [(&'static str, Vec<u8>); 3] {
    fn write(mut writer: impl RecordBatchWriter, table: &RecordBatch) {
        writer.write(table).and_then(|()| writer.close()).unwrap();
    }
    let (schema, [mut parquet, mut file, mut stream]) = (table.schema(), [const { Vec::new() }; 3]);
    write(parquet::arrow::ArrowWriter::try_new(&mut parquet, schema.clone(), None).unwrap(), table);
    write(arrow_ipc::writer::FileWriter::try_new(&mut file, &schema).unwrap(), table);
    write(arrow_ipc::writer::StreamWriter::try_new(&mut stream, &schema).unwrap(), table);
    [("a.parquet", parquet), ("a.arrow", file), ("a.arrows", stream)]
}

#[test]
fn a_flawed_vector_in_a_table_is_named_with_file_row_and_column() {
    let cases = [
        (None, "the vector is null"),
        (Some(vec![Some(1.0)]), "has 1 dimensions, but those before it have 2"),
        (Some(vec![Some(1.0), None]), "dimension 1 is null"),
        (Some(vec![Some(1.0), Some(f32::NAN)]), "dimension 1 is NaN"),
    ];
    for (flawed, cause) in cases {
        let vectors = vec![Some(vec![Some(1.0); 2]); 9000].into_iter().chain([flawed]).collect();
        for (name, bytes) in columnar_files(&table(vectors)) {
            assert_refused(vectors_in(name, bytes), &[name, "row 9000, column \"v\"", cause]);
        }
    }
}

#[test]
fn damage_is_an_error_or_an_answer_and_never_a_panic_or_a_large_allocation() {
    let mut hdf5 = hdf5_pure::FileBuilder::new();
    hdf5.create_dataset("v").with_f32_data(&VALUES).with_shape(&[3, 2]);
    let wide = floats(&VALUES);
    let tensor = TensorView::new(Dtype::F32, vec![3, 2], &wide).unwrap();
    let others = [
        ("a.h5", hdf5.finish().unwrap()),
        ("a.safetensors", safetensors::serialize([("v", tensor)], None).unwrap()),
        ("a.fbin", bin(&wide, 2, 4)),
        ("a.fvecs", vecs(&wide, 2, 4)),
    ];
    let table = table(VALUES.chunks(2).map(|row| Some(row.iter().copied().map(Some).collect())).collect());
    for (name, sound) in columnar_files(&table).into_iter().chain(others) {
        assert_eq!(all_in(name, &sound).unwrap().values, VALUES, "{name}");
        let altered = (0..sound.len())
            .flat_map(|at| [0x7f, !sound[at]].map(|byte| [&sound[..at], &[byte], &sound[at + 1..]].concat()));
        for (case, bytes) in
            altered.chain((0..sound.len()).step_by(7).map(|length| sound[..length].to_vec())).enumerate()
        {
            let largest = largest_during(|| {
                all_in(name, bytes).err().into_iter().for_each(|error| assert_refused(Err::<(), _>(error), &[name]));
            });
            assert!(largest <= 128 << 20, "{largest} bytes for {name}, case {case}");
        }
    }
}

#[test]
fn no_row_is_lost_between_batches() {
    let values: Vec<f32> = (0..1100 * 1000).map(|value| value as f32).collect();
    let mut hdf5 = hdf5_pure::FileBuilder::new();
    hdf5.create_dataset("v").with_f32_data(&values).with_shape(&[1100, 1000]).with_chunks(&[30, 1000]);
    for (name, bytes) in [("a.fvecs", vecs(&floats(&values), 1000, 4)), ("a.h5", hdf5.finish().unwrap())] {
        assert!(vectors_in(name, bytes).unwrap().values == values, "{name}");
    }
}
