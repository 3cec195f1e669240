//! The hash families against their known odds and their rules, through real indexes.

use std::collections::HashSet;
use std::f64::consts::PI;

use lshdb::{Agreement, Angle, BuildOptions, Builder, Family, Hashes, Index, Metric, Planes, Query, Route};

use crate::support::{Data, Folder, assert_refused, every_recipe, label, numbers, options, sized};

/// (1, 0), and the directions at 60°, 90° and 180° from it.
fn compass() -> Data {
    Data::of(&[[1.0, 0.0], [0.5, 0.75f32.sqrt()], [0.0, 1.0], [-1.0, 0.0]])
}

/// The hashes of `data` in one index for each of `seeds` seeds.
fn over_seeds(seeds: u64, data: &Data, mut options: BuildOptions) -> Vec<Vec<Hashes>> {
    let folder = Folder::new();
    let hash = |seed| {
        options.recipe.seed = seed;
        folder.index("a.lsh", data, &options).hash(data.rows()).unwrap()
    };
    (0..seeds).map(hash).collect()
}

/// Whether the trials succeed at these odds, within four standard errors.
fn has_odds(trials: impl IntoIterator<Item = bool>, odds: f64) -> bool {
    let (hits, count) = trials.into_iter().fold((0.0, 0.0), |(hits, count), hit| (hits + f64::from(hit), count + 1.0));
    assert!(count >= 1000.0, "{count} trials prove little");
    println!("{} against {odds}", hits / count);
    (hits / count - odds).abs() <= 4.0 * (odds * (1.0 - odds) / count).sqrt()
}

/// For each key value of each seed, whether row 0 and `row` agree.
fn values_agree(hashed: &[Vec<Hashes>], row: usize) -> impl Iterator<Item = bool> {
    let keys = hashed.iter().flat_map(move |rows| rows[0].keys.iter().zip(&rows[row].keys));
    keys.flat_map(|(a, b)| a.values.iter().zip(&b.values).map(|(a, b)| a == b))
}

/// For each table of each seed, whether row 0 and `row` have one key.
fn keys_agree(hashed: &[Vec<Hashes>], row: usize) -> Vec<bool> {
    hashed.iter().flat_map(|rows| rows[0].keys.iter().zip(&rows[row].keys)).map(|(a, b)| a.bytes == b.bytes).collect()
}

fn bit(bytes: &[u8], bit: usize) -> bool {
    bytes[bit / 8] >> (bit % 8) & 1 == 1
}

fn hyperplanes(tables: usize, key_bits: usize, code_bits: usize) -> BuildOptions {
    sized(options(Family::Hyperplane, Metric::Cosine), tables, key_bits, code_bits)
}

fn with_many_tables() -> impl Iterator<Item = BuildOptions> {
    every_recipe().into_iter().filter(|options| options.recipe.family != Family::Voronoi)
}

#[test]
fn hyperplanes_collide_at_the_odds_of_the_formula() {
    let hashed = over_seeds(48, &compass(), hyperplanes(256, 4, 8));
    let known = [(1, 2.0 / 3.0, 0.197531, 0.828040), (2, 0.5, 0.0625, 0.403281), (3, 0.0, 0.0, 0.0)];
    for (row, one_bit, one_table, eight_tables) in known {
        let tables = keys_agree(&hashed, row);
        assert!(has_odds(values_agree(&hashed, row), one_bit), "row {row}");
        assert!(has_odds(tables.iter().copied(), one_table), "row {row}");
        assert!(has_odds(tables.chunks(8).map(|eight| eight.contains(&true)), eight_tables), "row {row}");
    }

    // Eight tables with the same four planes would all answer as the first does.
    let tables = keys_agree(&hashed, 1);
    let reused = || tables.chunks(8).map(|eight| eight[0]);
    assert!(has_odds(reused(), 16.0 / 81.0));
    assert!(!has_odds(reused(), 0.828040));
}

#[test]
fn tables_share_no_hash_function() {
    let (folder, data) = (Folder::new(), Data::clustered(600, 24, 1));
    let planes = [Planes::Pca, Planes::RotatedPca].map(|planes| {
        let mut options = options(Family::Hyperplane, Metric::L2);
        options.recipe.planes = Some(planes);
        options
    });
    for options in with_many_tables().chain(planes) {
        let hashed = folder.index("a.lsh", &data, &sized(options.clone(), 8, 6, 16)).hash(data.rows()).unwrap();
        let function = |at: usize| hashed.iter().map(|row| row.keys[at / 6].measures[at % 6].to_bits()).collect();
        assert_eq!((0..48).map(function).collect::<HashSet<Vec<u32>>>().len(), 48, "{}", label(&options));
    }
}

#[test]
fn agreement_is_not_cosine_and_only_the_angle_is_unbiased() {
    let hashed = over_seeds(8, &compass(), hyperplanes(1, 4, 4096));
    let codes = || hashed.iter().map(|rows| (&rows[0].codes[0].bytes, &rows[1].codes[0].bytes));
    // The mean of an estimate over many short codes, each cut from the long ones.
    let mean = |bits: usize, estimate: fn(Agreement) -> f64| {
        let step = bits.div_ceil(8);
        let pieces = codes().flat_map(|(a, b)| a.chunks(step).zip(b.chunks(step)));
        let estimates: Vec<f64> = pieces.map(|(a, b)| estimate(Agreement::between(a, b, bits).unwrap())).collect();
        estimates.iter().sum::<f64>() / estimates.len() as f64
    };
    assert!((mean(4096, Agreement::share) - 2.0 / 3.0).abs() < 0.01);
    assert!((mean(4096, Agreement::estimated_cosine) - 0.5).abs() < 0.03);
    assert!((mean(1, Agreement::estimated_cosine) - 1.0 / 3.0).abs() < 0.05);
    for bits in [1, 8, 4096] {
        assert!((mean(bits, |agreement| agreement.estimated_angle().radians()) - PI / 3.0).abs() < 0.08, "{bits}");
    }

    let sixty = Angle::from_cosine(0.5);
    assert!((sixty.degrees() - 60.0).abs() < 1e-9 && (sixty.odds_of_agreeing() - 2.0 / 3.0).abs() < 1e-9);
    assert_eq!(Agreement::between(&[0b1111_0101, 1], &[0b0000_0100, 0], 4).unwrap().differing_bits(), 1);
    assert_refused(Agreement::between(&[0], &[0, 0], 9), &["8 bits", "9"]);
    assert_refused(Agreement::between(&[0], &[0], 0), &["0"]);
}

#[test]
fn scaling_keeps_the_bits_and_rotating_the_rows_alone_does_not() {
    let (folder, data) = (Folder::new(), Data::gaussian(40, 10, 2));
    for family in [Family::Hyperplane, Family::Sphere] {
        let index = folder.index("a.lsh", &data, &sized(options(family, Metric::Cosine), 2, 8, 32));
        let bytes = |data: &Data| -> Vec<Vec<u8>> {
            let hashed = index.hash(data.rows()).unwrap().into_iter();
            hashed.map(|row| [&row.codes[0].bytes[..], &row.keys[0].bytes, &row.keys[1].bytes].concat()).collect()
        };
        // Strangers, because a stored row may lie exactly on a radius, where rounding decides.
        let rows = Data::gaussian(40, 10, 3);
        for factor in [3.0, 0.7, 1e-30, 1e30] {
            assert_eq!(bytes(&rows.clone().map(|_, _, value| value * factor)), bytes(&rows), "{family}, {factor}");
        }
        assert_ne!(bytes(&rows.clone().map(|row, column, _| rows.row(row)[(column + 1) % 10])), bytes(&rows));
    }
}

/// Centred planes whose origin is zero and whose scale is one, so that rows are hashed exactly as they are.
fn planes_about_zero(folder: &Folder) -> Index {
    let cross = Data::of(&[[1.0, 0.0], [0.0, 1.0], [-1.0, 0.0], [0.0, -1.0]]);
    folder.index("a.lsh", &cross, &sized(options(Family::Hyperplane, Metric::L2), 1, 8, 32))
}

/// The normals of the code's planes.
fn normals(index: &Index) -> Vec<[f32; 2]> {
    let axes = index.hash(Data::of(&[[1.0, 0.0], [0.0, 1.0]]).rows()).unwrap();
    axes[0].codes[0].measures.iter().zip(&axes[1].codes[0].measures).map(|(&x, &y)| [x, y]).collect()
}

#[test]
fn a_bit_depends_only_on_the_angle_between_row_and_normal() {
    let folder = Folder::new();
    let index = planes_about_zero(&folder);
    for (plane, [x, y]) in normals(&index).into_iter().enumerate() {
        for degrees in [0.0f32, 45.0, 89.0, 91.0, 180.0, 269.0, 271.0] {
            let (sin, cos) = degrees.to_radians().sin_cos();
            let hashed = index.hash(Data::of(&[[x * cos - y * sin, x * sin + y * cos]]).rows()).unwrap();
            assert_eq!(bit(&hashed[0].codes[0].bytes, plane), cos > 0.0, "plane {plane} at {degrees}°");
        }
    }
}

#[test]
fn a_dot_product_of_zero_gives_a_one() {
    let folder = Folder::new();
    let index = planes_about_zero(&folder);
    for zero in index.hash(Data::of(&[[0.0, 0.0], [-0.0, -0.0], [0.0, -0.0]]).rows()).unwrap() {
        assert_eq!((&*zero.keys[0].bytes, &*zero.codes[0].bytes), (&[0xff][..], &[0xff; 4][..]));
    }
    for (plane, [x, y]) in normals(&index).into_iter().enumerate() {
        let rows = Data::of(&[[y, -x], [-y, x], [y.next_up(), -x], [y.next_down(), -x]]);
        let hashed = index.hash(rows.rows()).unwrap();
        let bits: Vec<bool> = hashed.iter().map(|row| bit(&row.codes[0].bytes, plane)).collect();
        assert_eq!([hashed[0].codes[0].measures[plane], hashed[1].codes[0].measures[plane]], [0.0, 0.0]);
        assert_eq!(bits, [true, true, x > 0.0, x < 0.0], "plane {plane}");
    }
}

#[test]
fn a_voronoi_row_equal_to_its_centre_is_all_ones_whatever_the_sign_of_its_zeros() {
    let (folder, data) = (Folder::new(), Data::of(&[[3.0, 0.0, -1.5]; 8]));
    let index = folder.index("a.lsh", &data, &options(Family::Voronoi, Metric::L2));
    let hashed = index.hash(Data::of(&[[3.0, 0.0, -1.5], [3.0, -0.0, -1.5]]).rows()).unwrap();
    let codes = || hashed.iter().flat_map(|row| &row.codes);
    assert!(codes().flat_map(|code| &code.measures).all(|&residual| residual == 0.0));
    assert!(codes().flat_map(|code| &code.bytes).all(|&byte| byte == 0xff));
    assert_eq!(index.search(&[3.0, 2.0, -1.5], &Query::nearest(8).route(Route::Buckets)).unwrap().distances, [2.0; 8]);
}

#[test]
fn bit_i_is_in_byte_i_over_8_counted_from_the_lowest() {
    let (folder, data) = (Folder::new(), Data::gaussian(30, 5, 4));
    for row in folder.index("a.lsh", &data, &hyperplanes(3, 13, 21)).hash(data.rows()).unwrap() {
        let keys = row.keys.iter().map(|key| (&key.measures, &key.bytes, 13));
        for (measures, bytes, bits) in keys.chain([(&row.codes[0].measures, &row.codes[0].bytes, 21usize)]) {
            assert_eq!((measures.len(), bytes.len()), (bits, bits.div_ceil(8)));
            for i in 0..bytes.len() * 8 {
                assert_eq!(bit(bytes, i), measures.get(i).is_some_and(|&dot| dot >= 0.0), "bit {i} of {bits}");
            }
        }
        assert!(row.keys.iter().all(|key| (0..13).all(|i| key.values[i] == i64::from(bit(&key.bytes, i)))));
    }
}

#[test]
fn pstable_bands_collide_at_the_odds_of_the_formula() {
    const WIDTH: f32 = 30.0;
    let known = [(0.5, 0.195417), (1.0, 0.368746), (2.0, 0.609548), (4.0, 0.800532), (8.0, 0.900264)];
    let mut rows = vec![[7.0, -2.0]];
    rows.extend(known.map(|(ratio, _)| [7.0 + 0.6 * WIDTH / ratio, -2.0 + 0.8 * WIDTH / ratio]));
    let mut options = sized(options(Family::Pstable, Metric::L2), 256, 4, 8);
    options.recipe.band_width = Some(WIDTH.into());
    let hashed = over_seeds(32, &Data::of(&rows), options);
    for (row, (ratio, odds)) in (1..).zip(known) {
        assert!(has_odds(values_agree(&hashed, row), odds), "w/c = {ratio}");
        assert!(has_odds(keys_agree(&hashed, row), odds.powi(4)), "w/c = {ratio}");
    }
}

#[test]
fn the_band_width_follows_the_distances_between_neighbours() {
    let (folder, data) = (Folder::new(), Data::clustered(99, 8, 5));
    let width = |data: &Data| {
        folder.index("a.lsh", data, &options(Family::Pstable, Metric::L2)).info().unwrap().band_width.unwrap()
    };
    assert!((width(&data.clone().map(|_, _, value| 300.0 * value)) / width(&data) - 300.0).abs() < 1.0);
    assert!((width(&data.clone().map(|_, _, value| 300.0 + value)) / width(&data) - 1.0).abs() < 0.01);
    // Of more rows, their values decide which are held out, so the two samples differ.
    let many = Data::clustered(1000, 8, 5);
    assert!((width(&many.clone().map(|_, _, value| 300.0 * value)) / width(&many) / 300.0 - 1.0).abs() < 0.05);
}

#[test]
fn planes_through_the_mean_balance_data_that_is_off_centre() {
    let (folder, data) = (Folder::new(), Data::gaussian(2000, 16, 6).map(|_, _, value| value + 4.0));
    for &planes in Planes::ALL {
        let mut options = hyperplanes(2, 8, 16);
        options.recipe.planes = Some(planes);
        let bits = folder.index("a.lsh", &data, &options).info().unwrap().bits;
        let worst = bits.iter().flat_map(|word| &word.shares).fold(0.0, |worst, share| (share - 0.5).abs().max(worst));
        assert!(if planes == Planes::Random { worst > 0.4 } else { worst < 0.15 }, "{planes}: {worst}");
    }
}

#[test]
fn pca_planes_follow_the_axes_and_rotating_them_evens_out_the_variance() {
    let data = Data::gaussian(2000, 12, 7).map(|_, column, value| value * 0.5f32.powi(column as i32));
    let variances = |planes| {
        let mut options = sized(options(Family::Hyperplane, Metric::L2), 1, 4, 6);
        options.recipe.planes = Some(planes);
        let hashed = Folder::new().index("a.lsh", &data, &options).hash(data.rows()).unwrap();
        [0, 1, 2, 3, 4, 5].map(|plane| hashed.iter().map(|row| row.codes[0].measures[plane].powi(2)).sum::<f32>())
    };
    let (plain, rotated) = (variances(Planes::Pca), variances(Planes::RotatedPca));
    assert!(plain.windows(2).all(|pair| (3.0..5.0).contains(&(pair[0] / pair[1]))), "{plain:?}");
    assert!(rotated.iter().all(|&variance| variance < plain[0] && variance > 4.0 * plain[5]), "{rotated:?}");
}

#[test]
fn the_largest_usual_sizes_are_honoured() {
    let (folder, data) = (Folder::new(), Data::gaussian(120, 16, 8));
    for mut options in with_many_tables().map(|options| sized(options, 128, 64, 1024)) {
        if options.recipe.family == Family::Sphere {
            options.recipe.spheres.rounds = 2;
        }
        let index = folder.index("a.lsh", &data, &options);
        let (info, hashed) = (index.info().unwrap(), index.hash(data.rows()).unwrap().remove(7));
        assert_eq!((info.tables, info.key_bits, info.code_bits), (128, 64, 1024), "{}", label(&options));
        assert_eq!((hashed.keys.len(), hashed.codes[0].bytes.len()), (128, 128));
        assert!(hashed.keys.iter().all(|key| (key.values.len(), key.bytes.len()) == (64, 8)));
        let found = index.search(data.row(7), &Query::nearest(1).route(Route::Buckets)).unwrap();
        assert_eq!((numbers(&found), found.work.route), (vec![7], Route::Buckets), "{}", label(&options));
    }
}

#[test]
fn a_family_refuses_a_metric_that_it_cannot_serve_and_names_one_that_can() {
    let folder = Folder::new();
    let create = |options: &BuildOptions| Builder::create(folder.path("a.lsh"), 4, options).map(drop);
    let (pstable, ip) = (Family::Pstable, Metric::Ip);
    for (family, metric) in [(Family::Hyperplane, ip), (Family::Sphere, ip), (pstable, ip), (pstable, Metric::Cosine)] {
        assert_refused(create(&options(family, metric)), &[family.name(), metric.name(), "voronoi"]);
    }
    let mut random = options(Family::Hyperplane, Metric::L2);
    random.recipe.planes = Some(Planes::Random);
    assert_refused(create(&random), &["random planes", "centred"]);
    assert!(folder.names().is_empty());
}

#[test]
fn settings_of_another_family_or_out_of_range_are_refused() {
    let folder = Folder::new();
    let refused = |family, change: fn(&mut lshdb::Recipe), words: &[&str]| {
        let mut options = options(family, Metric::L2);
        change(&mut options.recipe);
        assert_refused(Builder::create(folder.path("a.lsh"), 4, &options).map(drop), words);
    };
    refused(Family::Sphere, |recipe| recipe.planes = Some(Planes::Pca), &["hyperplane", "sphere"]);
    refused(Family::Hyperplane, |recipe| recipe.band_width = Some(1.0), &["pstable", "hyperplane"]);
    refused(Family::Voronoi, |recipe| recipe.spheres.share = 0.3, &["sphere", "voronoi"]);
    refused(Family::Pstable, |recipe| recipe.band_width = Some(0.0), &["band width"]);
    refused(Family::Pstable, |recipe| recipe.band_width = Some(f64::NAN), &["band width"]);
    refused(Family::Pstable, |recipe| recipe.tables = Some(0), &["tables", "0"]);
    refused(Family::Hyperplane, |recipe| recipe.key_bits = Some(65), &["key bits", "65"]);
    refused(Family::Sphere, |recipe| recipe.code_bits = Some(4097), &["code bits", "4097"]);
    refused(Family::Sphere, |recipe| recipe.spheres.share = 1.0, &["share"]);
    refused(Family::Sphere, |recipe| recipe.spheres.margin = 3.0, &["margin", "0.03"]);
    refused(Family::Sphere, |recipe| (recipe.spheres.whiten, recipe.spheres.reduce) = (true, 0), &["reduce"]);
}
