//! Rows of four bits a value.

use lshdb::{BuildOptions, Builder, Element, Family, Index, Metric, Query, Store, StoreAs};

use crate::support::truth::Truth;
use crate::support::*;

fn q4(metric: Metric) -> BuildOptions {
    let mut options = options(Family::Voronoi, metric);
    options.recipe.store_as = Some(StoreAs::Q4);
    options
}

fn stored(index: &Index) -> Data {
    let rows = (0..index.len() as u64).flat_map(|row| index.get(&row.into()).unwrap().unwrap());
    Data { values: rows.collect(), dim: index.dim() }
}

fn bits(data: &Data) -> Vec<u32> {
    data.values.iter().map(|value| value.to_bits()).collect()
}

#[test]
fn an_index_is_a_fifth_of_the_raw_size_and_its_distances_are_exact_to_its_rows() {
    let (folder, (data, queries)) = (Folder::new(), Data::clustered(6030, 384, 1).hold_out(30));
    let index = folder.index("a.lsh", &data, &q4(Metric::Cosine));
    let info = index.info().unwrap();
    assert_eq!((info.stored_as, info.format_version), (Element::Q4, 2));
    assert!(info.bytes as f64 <= 0.2 * 4.0 * data.values.len() as f64, "{} bytes", info.bytes);
    let rounded = stored(&index);
    let truth = Truth::new(Metric::Cosine, &rounded, &queries, 10);
    for query in every_route(10) {
        assert!(truth.recall(&index.search_batch(queries.rows(), &query).unwrap(), 10) > 0.9, "{query:?}");
    }
    index.verify_deeply(1, None, unheard).unwrap();
}

#[test]
fn the_error_is_small_with_outlying_uneven_and_one_sided_columns() {
    let (folder, normal) = (Folder::new(), Data::gaussian(200, 200, 2));
    let shaped = |shape: fn(usize, f32) -> f32| normal.clone().map(|_, column, value| shape(column, value));
    // The outliers are no part of the signal that the error is set against.
    let is_outlier = |column: usize| column % 100 == 7;
    let cases = [
        (shaped(|_, value| value), 0.08),
        (shaped(|column, value| if column % 100 == 7 { 12.0 + value } else { value }), 0.12),
        (shaped(|column, value| value * 50.0 / (1 + column) as f32), 0.1),
        (shaped(|_, value| value.max(0.0)), 0.05),
        (shaped(|_, value| value * 1e-30), 0.08),
        (shaped(|_, value| value * 1e30), 0.08),
    ];
    for (case, (data, most)) in cases.iter().enumerate() {
        let rounded = stored(&folder.index("a.lsh", data, &q4(Metric::L2)));
        let pairs = || (0..data.values.len()).map(|at| (at, f64::from(data.values[at]), f64::from(rounded.values[at])));
        let error: f64 = pairs().map(|(_, given, kept)| (given - kept).powi(2)).sum();
        let signal: f64 = pairs().filter(|pair| !is_outlier(pair.0 % data.dim)).map(|pair| pair.1.powi(2)).sum();
        assert!((0.01..*most).contains(&(error / signal).sqrt()), "case {case}: {}", (error / signal).sqrt());
        assert!(pairs().all(|(_, given, kept)| given != 0.0 || kept.to_bits() == 0));
    }
}

#[test]
fn rows_keep_their_bits_through_stores_merges_and_new_builds() {
    for dim in [1, 5, 16, 33, 50, 96] {
        let (folder, options) = (Folder::new(), q4(Metric::L2));
        let data = Data::gaussian(600, dim, dim as u64).map(|row, column, value| match row % 6 {
            0 => value.signum(),
            1 => value.powi(7),
            2 => 100.0 + value,
            3 => value * if column < 32 { 1.0 } else { 1e-42 },
            4 => (value * 2.0).round(),
            _ => value.clamp(-1.0, 1.0) * f32::MAX,
        });
        let rounded = stored(&folder.index("a.lsh", &data, &options));
        assert_eq!(bits(&stored(&folder.index("again.lsh", &rounded, &options))), bits(&rounded));
        let store = Store::create(folder.path("live"), dim, &options).unwrap();
        store.append(data.rows().slice(0..250)).and_then(|_| store.append(data.rows().slice(250..600))).unwrap();
        assert_eq!(bits(&stored(&store.index().unwrap())), bits(&rounded));
        store.compact(true).unwrap();
        store.index().unwrap().pack(folder.path("packed.lsh"), &saving(false), unheard).unwrap();
        assert_eq!(bits(&stored(&Index::open(folder.path("packed.lsh")).unwrap())), bits(&rounded));
    }
}

#[test]
fn every_metric_measures_the_stored_rows_at_any_dimension() {
    for (&metric, dim) in VECTOR_METRICS.iter().zip([21, 48, 77]) {
        let (folder, (data, queries)) = (Folder::new(), Data::clustered(430, dim, 3).hold_out(30));
        let index = folder.index("a.lsh", &data, &q4(metric));
        let found = index.search_batch(queries.rows(), &Query::nearest(5)).unwrap();
        assert_eq!(Truth::new(metric, &stored(&index), &queries, 5).recall(&found, 5), 1.0);
    }
}

#[test]
fn a_row_that_is_too_small_for_any_step_is_refused() {
    let folder = Folder::new();
    let mut builder = Builder::create(folder.path("a.lsh"), 1, &q4(Metric::L2)).unwrap();
    assert_refused(builder.add(Data::of(&[[1.0], [1e-42]]).rows()), &["row 1", "q4"]);
}
