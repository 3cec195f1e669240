//! Writes the golden files of the current format version into a new directory, with what each holds and answers:
//! `cargo run --example golden -- format-spec/golden/vN`. Those of a released version are never written again.
#![allow(clippy::unwrap_used, reason = "the code that it shares with the tests fails by panicking")]

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/lshdb/support/golden.rs"]
mod golden;

use std::error::Error;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use lshdb::{
    Batch, BuildOptions, Builder, Column, Document, Element, Family, Id, Index, Item, Metric, Planes, Records, Route,
    Rows, Shingle, Store, StoreAs, Value,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// One whole group of lanes, and a tail.
const DIM: usize = 19;
const ROWS: usize = 108;
const CLUSTERS: usize = 12;

#[derive(Clone, Copy, PartialEq)]
enum Ids {
    Numbered,
    Integers,
    Strings,
}

fn main() -> Result<()> {
    use {Element::*, Family::*, Ids::*, Metric::*};
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("name the directory to make")?);
    fs::create_dir(&folder)?;
    let files = [
        ("voronoi-l2-u8", Voronoi, L2, U8, Numbered),
        ("voronoi-l2-f32", Voronoi, L2, F32, Strings),
        ("voronoi-cosine-f32", Voronoi, Cosine, F32, Strings),
        ("voronoi-ip-f16", Voronoi, Ip, F16, Integers),
        ("voronoi-l2-scaled-i8", Voronoi, L2, ScaledI8, Numbered),
        ("hyperplane-cosine-bf16", Hyperplane, Cosine, Bf16, Integers),
        ("hyperplane-l2-f32", Hyperplane, L2, F32, Numbered),
        ("sphere-l2-i8", Sphere, L2, I8, Strings),
        ("sphere-cosine-f32", Sphere, Cosine, F32, Numbered),
        ("pstable-l2-f32", Pstable, L2, F32, Integers),
        ("minhash-characters", Minhash, Jaccard, F32, Strings),
        ("minhash-words", Minhash, Jaccard, F32, Numbered),
    ];
    for (name, family, metric, element, ids) in files {
        let (path, rows) = (folder.join(name).with_extension("lsh"), records(0..ROWS, metric, element, ids));
        let mut builder = Builder::create(&path, rows.dim, &options(family, metric, element, ids))?;
        builder.add(rows.batch()?)?;
        assert!(builder.finish()?.stored_as == element || metric == Jaccard);
        describe(&path, &records(200..240, metric, element, Numbered))?;
    }
    store(&folder.join("store"), Voronoi, Cosine)?;
    store(&folder.join("store-texts"), Minhash, Jaccard)?;
    sealed_store(&folder.join("store-sealed"))?;
    let mut tiny = Builder::create(folder.join("tiny.lsh"), 2, &tiny_options())?;
    tiny.add(Rows::new(&[1.0, 2.0, 3.0, -4.0, -5.0, 6.0], 2)?)?;
    tiny.finish()?;
    describe(&folder.join("tiny.lsh"), &Batch::from(Rows::new(&[1.0, 1.0], 2)?).into())
}

fn tiny_options() -> BuildOptions {
    let mut options = BuildOptions::new(Metric::Cosine);
    let recipe = &mut options.recipe;
    (recipe.family, recipe.tables, recipe.key_bits, recipe.code_bits) = (Family::Hyperplane, Some(1), Some(1), Some(8));
    options
}

fn options(family: Family, metric: Metric, element: Element, ids: Ids) -> BuildOptions {
    let mut options = BuildOptions::new(metric);
    options.meta.insert("model".to_owned(), "goldén".to_owned());
    options.first_id = if ids == Ids::Numbered { 1000 } else { 0 };
    let recipe = &mut options.recipe;
    (recipe.family, recipe.key_bits, recipe.code_bits) = (family, Some(2), Some(96));
    recipe.tables = Some(if family == Family::Voronoi { 2 } else { 6 });
    recipe.store_as = (element == Element::ScaledI8).then_some(StoreAs::I8);
    match (family, metric, ids) {
        (Family::Hyperplane, Metric::L2, _) => recipe.planes = Some(Planes::RotatedPca),
        (Family::Sphere, Metric::L2, _) => recipe.spheres.standardise = true,
        (Family::Sphere, ..) => (recipe.spheres.shells, recipe.spheres.reduce) = (true, 8),
        (Family::Minhash, _, Ids::Numbered) => recipe.shingle = Some(Shingle::Word(2)),
        (Family::Minhash, ..) => recipe.shingle = Some(Shingle::Char(5)),
        _ => {}
    }
    options
}

/// Rows in clusters. Row 5 is zero, or empty. Those with string ids have payloads of every type, and under l2 in float32
/// a row 9 that is too large to be placed.
fn records(rows: Range<usize>, metric: Metric, element: Element, ids: Ids) -> Records {
    let mut records = Records::new(if metric == Metric::Jaccard { 0 } else { DIM });
    for row in rows.clone() {
        let [mut centre, mut noise] =
            [row % CLUSTERS, CLUSTERS + row].map(|seed| ChaCha8Rng::seed_from_u64(seed as u64));
        let value = |_| centre.random_range(-100.0..100.0f32) + noise.random_range(-20.0..20.0f32);
        let is_huge = (row, metric, element, ids) == (9, Metric::L2, Element::F32, Ids::Strings);
        let values: Vec<f32> = (0..DIM).map(value).map(|value| if is_huge { value * 1e30 } else { value }).collect();
        match metric {
            Metric::Jaccard => records.documents.push(document(row, &values)),
            _ => {
                records.values.extend(values.iter().map(|&value| if row == 5 { 0.0 } else { narrowed(value, element) }))
            }
        }
    }
    let id = |row: usize| match ids {
        Ids::Strings => Id::Text(format!("{row:03}-é")),
        _ => Id::Int(u64::MAX - 1 - 7 * row as u64),
    };
    records.ids = (ids != Ids::Numbered).then(|| rows.clone().map(id).collect());
    if ids == Ids::Strings {
        records.payloads = vec![
            Column::new("any", rows.clone().map(payload)),
            Column::new("lang", rows.map(|row| ["en", "de"][row % 2])),
        ];
    }
    records
}

fn narrowed(value: f32, element: Element) -> f32 {
    match element {
        Element::U8 => (value + 128.0).round(),
        Element::I8 => value.round() + 0.0,
        Element::F16 => half::f16::from_f32(value).to_f32(),
        Element::Bf16 => half::bf16::from_f32(value * 1e6).to_f32(),
        _ => value,
    }
}

fn document(row: usize, values: &[f32]) -> Document {
    let marks = values.iter().enumerate().map(|(at, value)| 10 * at as i128 - 90 + (value / 70.0).round() as i128);
    match row {
        5 => Document::from(" "),
        _ if row % CLUSTERS < 3 => Document::Set(marks.map(Item::Int).chain([Item::Text("Straße".into())]).collect()),
        _ => Document::Text(marks.fold("Straße\u{3000}ＡB 東京".to_owned(), |text, mark| format!("{text}  w{mark}"))),
    }
}

fn payload(row: usize) -> Value {
    let values = [
        Value::Null,
        Value::Bool(true),
        Value::Int(i64::MIN.into()),
        Value::Int(u64::MAX.into()),
        Value::Float(-0.1),
        Value::Text("<b>é</b>\n".into()),
        Value::Bytes(vec![0, 255]),
        Value::Date(-1),
        Value::Timestamp { nanos: 1_700_000_000_123_456_789, is_utc: true },
        Value::Decimal("-12.50".into()),
        Value::Json(r#"{"a":[1,null]}"#.into()),
    ];
    values[row % values.len()].clone()
}

fn new_store(path: &Path, family: Family, metric: Metric) -> Result<Store> {
    let rows = records(0..ROWS, metric, Element::F32, Ids::Strings);
    let mut options = options(family, metric, Element::F32, Ids::Strings);
    options.store = true;
    let mut builder = Builder::create(path, rows.dim, &options)?;
    builder.add(rows.batch()?)?;
    builder.finish()?;
    Ok(Store::open(path)?)
}

/// A trained part, a flat one, and one of calibration queries.
fn sealed_store(path: &Path) -> Result<()> {
    let rows = |rows| records(rows, Metric::Cosine, Element::F32, Ids::Strings);
    let (store, mut large) = (new_store(path, Family::Voronoi, Metric::Cosine)?, rows(190..191));
    store.calibrate(Rows::new(&rows(300..400).values, DIM)?)?;
    store.append(rows(ROWS..ROWS + 2).batch()?)?;
    // A large append seals those before it, and deleting it has their part written again.
    large.payloads = vec![Column::new("any", [" ".repeat(2 << 20)])];
    store.append(large.batch()?)?;
    store.settle()?;
    store.delete(&["190-é".into()])?;
    store.close()?;
    describe(path, &rows(200..240))
}

/// A part with deleted rows, and unsealed appends of which one replaces a row and one has lost a row.
fn store(path: &Path, family: Family, metric: Metric) -> Result<()> {
    let rows = |rows| records(rows, metric, Element::F32, Ids::Strings);
    let (store, mut replacement) = (new_store(path, family, metric)?, rows(190..191));
    replacement.ids = Some(vec!["007-é".into()]);
    store.append(rows(ROWS..ROWS + 6).batch()?)?;
    store.delete(&["001-é".into(), "040-é".into(), "109-é".into()])?;
    store.upsert(replacement.batch()?)?;
    store.close()?;
    assert_eq!(Index::open(path)?.info()?.unsealed_rows, 6);
    describe(path, &rows(200..240))
}

/// Of `queries`, it takes the first few that every route answers alike.
fn describe(path: &Path, queries: &Records) -> Result<()> {
    let index = Index::open(path)?;
    let cases = (0..queries.len()).filter_map(|row| {
        let mut case = golden::content(queries, row);
        let query = golden::parse(&case);
        (case["keys"], case["nearest"]) = (golden::keys(&index, &query), golden::answer(&index, &query, Route::Exact));
        Route::ALL.iter().all(|&route| golden::answer(&index, &query, route) == case["nearest"]).then_some(case)
    });
    let lines = |items: Vec<serde_json::Value>| items.iter().map(ToString::to_string).collect::<Vec<_>>().join(",\n");
    let (meta, rows, cases) = (json!(index.meta()?), lines(golden::rows(&index)), lines(cases.take(8).collect()));
    let text = format!("{{\"meta\": {meta},\n\"rows\": [\n{rows}],\n\"queries\": [\n{cases}]}}\n");
    Ok(fs::write(path.with_extension("json"), text)?)
}
