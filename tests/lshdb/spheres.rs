//! What training promises of spheres, and what each of their options does.

use lshdb::{BuildOptions, Centres, Family, Hashes, Index, Metric, Query, Route, Rows, SphereOptions};

use crate::support::{Data, Folder, options, sized};

const BITS: usize = 24;

/// One table, whose key is as long as the code.
fn spheres(change: impl FnOnce(&mut SphereOptions)) -> BuildOptions {
    let mut options = sized(options(Family::Sphere, Metric::L2), 1, BITS, BITS);
    change(&mut options.recipe.spheres);
    options
}

fn hashed(data: &Data, options: &BuildOptions) -> Vec<Hashes> {
    Folder::new().index("a.lsh", data, options).hash(data.rows()).unwrap()
}

fn share(rows: &[Hashes], test: impl Fn(&[i64]) -> bool) -> f64 {
    rows.iter().filter(|row| test(&row.keys[0].values)).count() as f64 / rows.len() as f64
}

/// The share of the key bits that differ between each row and its counterpart.
fn flipped(index: &Index, before: &Data, after: &Data) -> f64 {
    let bits = |data: &Data| index.hash(data.rows()).unwrap().into_iter().flat_map(|mut row| row.keys.remove(0).values);
    bits(before).zip(bits(after)).filter(|(a, b)| a != b).count() as f64 / (before.len() * BITS) as f64
}

#[test]
fn each_sphere_holds_its_share_of_all_rows_and_no_two_repeat_each_other() {
    // Off centre and clustered, and more rows than training sees.
    let (folder, data) = (Folder::new(), Data::clustered(40_000, 12, 1).map(|_, _, value| value + 5.0));
    let cases = [(Metric::L2, 0.5), (Metric::Cosine, 0.5), (Metric::L2, 0.2), (Metric::L2, 0.7)];
    for (&centres, (metric, asked)) in Centres::ALL.iter().cycle().zip(cases) {
        let mut options = sized(spheres(|spheres| (spheres.share, spheres.centres) = (asked, centres)), 2, 10, 32);
        options.recipe.metric = metric;
        let words = folder.index("a.lsh", &data, &options).bit_balance(data.rows()).unwrap();
        assert_eq!(words.iter().map(|word| word.shares.len()).collect::<Vec<_>>(), [32, 10, 10]);
        for word in words {
            assert!(word.shares.iter().all(|&share| (f64::from(share) - asked).abs() <= 0.01), "{metric}: {word:?}");
            assert!(word.largest_correlation <= 0.95 && word.correlated.is_empty(), "{metric}: {word:?}");
        }
    }
}

#[test]
fn spheres_that_repeat_each_other_are_replaced() {
    // Spheres about any two points of one cluster would hold just that cluster.
    let data = Data::gaussian(4000, 16, 2).map(|row, column, value| match column {
        0 => value + [-4.0, 4.0][row % 2],
        _ => value,
    });
    let untrained = spheres(|spheres| (spheres.centres, spheres.rounds) = (Centres::Sampled, 0));
    for word in Folder::new().index("a.lsh", &data, &untrained).bit_balance(data.rows()).unwrap() {
        assert!(word.largest_correlation <= 0.95, "{word:?}");
    }
}

#[test]
fn the_balance_counts_ones_and_names_bits_that_repeat() {
    // In one dimension every plane through the origin is the same plane, or its mirror.
    let (folder, data) = (Folder::new(), Data::of(&[[1.0], [2.0], [3.0], [-1.0]]));
    let index = folder.index("a.lsh", &data, &sized(options(Family::Hyperplane, Metric::Cosine), 1, 2, 3));
    let words = index.bit_balance(data.rows()).unwrap();
    assert_eq!((words[0].table, words[1].table, words[0].rows), (None, Some(0), 4));
    assert!(words[0].shares.iter().all(|share| [0.25, 0.75].contains(share)));
    assert_eq!((&*words[0].correlated, words[0].largest_correlation), (&[(0, 1), (0, 2), (1, 2)][..], 1.0));
    assert_eq!(index.info().unwrap().bits, words);
}

#[test]
fn a_distance_equal_to_the_radius_is_inside() {
    // Among copies of five rows, a median radius passes through the third nearest. Leaving it out would give 0.4.
    let five = Data::gaussian(5, 6, 3);
    let rows = hashed(&Data::gaussian(2000, 6, 0).map(|row, column, _| five.row(row % 5)[column]), &spheres(|_| {}));
    for bit in 0..BITS {
        assert_eq!(share(&rows, |bits| bits[bit] == 1), 0.6, "sphere {bit}");
    }
}

/// The key's bit `bit` for each row, from the nearest to the centre outward, with runs of equal bits joined.
fn runs(rows: &[Hashes], bit: usize) -> Vec<i64> {
    let mut outward: Vec<_> = rows.iter().map(|row| (row.keys[0].measures[bit], row.keys[0].values[bit])).collect();
    outward.sort_by(|a, b| a.0.total_cmp(&b.0));
    outward.dedup_by_key(|(_, value)| *value);
    outward.into_iter().map(|(_, value)| value).collect()
}

#[test]
fn shells_take_two_independent_bits_from_three_radii_about_one_centre() {
    let data = Data::clustered(6000, 12, 4);
    let plain = hashed(&data, &spheres(|spheres| spheres.shells = false));
    assert!((0..BITS).all(|bit| runs(&plain, bit) == [1, 0]));

    let shells = hashed(&data, &spheres(|spheres| spheres.shells = true));
    for bit in (0..BITS).step_by(2) {
        assert!(shells.iter().all(|row| row.keys[0].measures[bit] == row.keys[0].measures[bit + 1]));
        assert_eq!((runs(&shells, bit), runs(&shells, bit + 1)), (vec![1, 0], vec![0, 1, 0]));
        for pair in [[0, 0], [0, 1], [1, 0], [1, 1]] {
            assert!((share(&shells, |bits| bits[bit..bit + 2] == pair) - 0.25).abs() < 0.02, "{bit}: {pair:?}");
        }
    }
}

#[test]
fn training_brings_each_pair_of_spheres_toward_sharing_a_quarter() {
    let data = Data::clustered(6000, 32, 5);
    let error = |rounds| {
        let rows = hashed(&data, &spheres(|spheres| (spheres.rounds, spheres.centres) = (rounds, Centres::Sampled)));
        let pairs = (0..BITS).flat_map(|b| (0..b).map(move |a| (a, b)));
        pairs.map(|(a, b)| (share(&rows, |bits| bits[a] + bits[b] == 2) - 0.25).abs()).sum::<f64>()
    };
    let (untrained, trained) = (error(0), error(100));
    assert!(trained < untrained / 2.0, "{trained} against {untrained}");
}

#[test]
fn centres_start_on_rows_in_clusters_or_anywhere_in_the_range() {
    let data = Data::clustered(4000, 24, 6);
    // From the middle centre to the row that is nearest to it.
    let gap = |centres| {
        let rows =
            hashed(&data, &spheres(|spheres| (spheres.centres, spheres.rounds, spheres.reduce) = (centres, 0, 0)));
        let nearest = |bit| rows.iter().map(|row| row.keys[0].measures[bit]).fold(f32::MAX, f32::min);
        let mut gaps: Vec<f32> = (0..BITS).map(nearest).collect();
        *gaps.select_nth_unstable_by(BITS / 2, f32::total_cmp).1
    };
    let (sampled, kmeans, uniform) = (gap(Centres::Sampled), gap(Centres::Kmeans), gap(Centres::Uniform));
    assert!(sampled < kmeans / 10.0 && kmeans < uniform / 2.0, "{sampled}, {kmeans}, {uniform}");
}

#[test]
fn the_margin_limits_the_probes_and_leaves_the_stored_bits_alone() {
    let (folder, (data, queries)) = (Folder::new(), Data::clustered(3040, 16, 7).hold_out(40));
    let outcomes = [0.0, 0.002, 0.5].map(|margin| {
        let index = folder.index("a.lsh", &data, &sized(spheres(|spheres| spheres.margin = margin), 2, 10, 64));
        let found = index.search_batch(queries.rows(), &Query::nearest(1).route(Route::Buckets)).unwrap();
        (found.iter().map(|found| found.work.buckets).sum::<usize>(), index.hash(data.rows()).unwrap())
    });
    let [none, narrow, wide] = outcomes.each_ref().map(|outcome| outcome.0);
    assert!(none <= 2 * queries.len() && none < narrow && narrow < wide, "{none}, {narrow}, {wide}");
    assert!(outcomes[0].1 == outcomes[2].1);
}

/// Rows whose large variance lies along `loud`, and the same rows with their small variance drawn again.
fn loud_and_quiet(loud: [f32; 8]) -> (Data, Data) {
    let along = Data::gaussian(3000, 1, 8);
    let draw = |seed| Data::gaussian(3000, 8, seed).map(|row, column, value| value + along.row(row)[0] * loud[column]);
    (draw(9), draw(10))
}

/// The share of the bits that answer to the small variance.
fn hearing((data, redrawn): &(Data, Data), standardise: bool, whiten: bool, reduce: usize) -> f64 {
    let options = spheres(|spheres| {
        (spheres.standardise, spheres.whiten, spheres.reduce, spheres.rounds) = (standardise, whiten, reduce, 0);
        spheres.centres = Centres::Sampled;
    });
    let folder = Folder::new();
    let index = folder.index("a.lsh", data, &options);
    // Preparation is for hashing only.
    assert_eq!(index.get(&5.into()).unwrap().unwrap(), data.row(5));
    let moved: Vec<f32> = data.row(5).iter().map(|value| value + 0.125).collect();
    let found = index.search_batch(Rows::new(&moved, 8).unwrap(), &Query::nearest(1).route(Route::Codes)).unwrap();
    assert!((found[0].distances[0] - 0.125 * 8f32.sqrt()).abs() < 1e-3);
    flipped(&index, data, redrawn)
}

#[test]
fn standardising_lets_quiet_columns_be_heard() {
    let data = loud_and_quiet([100.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
    let (plain, standardised) = (hearing(&data, false, false, 0), hearing(&data, true, false, 0));
    assert!(plain < 0.1 && standardised > 0.3, "{plain}, {standardised}");
}

#[test]
fn whitening_lets_quiet_axes_be_heard_where_standardising_cannot() {
    let data = loud_and_quiet([30.0; 8]);
    let (standardised, whitened) = (hearing(&data, true, false, 8), hearing(&data, false, true, 8));
    assert!(standardised < 0.1 && whitened > 0.3, "{standardised}, {whitened}");
}

#[test]
fn reducing_keeps_the_principal_axes_and_drops_the_rest() {
    let data = Data::gaussian(3000, 8, 11).map(|_, column, value| if column < 4 { 2.0 * value } else { value });
    let redrawn = |columns: std::ops::Range<usize>| {
        data.clone()
            .map(|row, column, value| if columns.contains(&column) { data.row(2999 - row)[column] } else { value })
    };
    let folder = Folder::new();
    let reduced_to = |reduce| {
        let untrained =
            spheres(|spheres| (spheres.reduce, spheres.rounds, spheres.centres) = (reduce, 0, Centres::Sampled));
        folder.index("a.lsh", &data, &untrained)
    };
    let (whole, reduced) = (reduced_to(0), reduced_to(4));
    assert!(flipped(&whole, &data, &redrawn(4..8)) > 0.08);
    assert!(flipped(&reduced, &data, &redrawn(4..8)) < 0.03);
    assert!(flipped(&reduced, &data, &redrawn(0..4)) > 0.4);
}
