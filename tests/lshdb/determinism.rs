//! Neither threads, batches nor the way of reading change a byte or an answer.

use lshdb::{Builder, Found, Index, Io, Query, Rows};

use crate::support::{Data, Folder, build, every_recipe, every_route, label, open_with};

fn one_by_one(index: &Index, queries: &Data, query: &Query) -> Vec<Found> {
    queries.rows().iter().map(|vector| index.search(vector, query).unwrap()).collect()
}

#[test]
fn one_thread_and_two_build_the_same_bytes_from_batches_of_any_size() {
    let (folder, data) = (Folder::new(), Data::clustered(3000, 20, 1));
    for mut options in every_recipe() {
        options.threads = 1;
        build(&folder.path("one.lsh"), &data, None, &options).unwrap();
        options.threads = 2;
        let mut builder = Builder::create(folder.path("two.lsh"), 20, &options).unwrap();
        data.values.chunks(20 * 37).for_each(|batch| builder.add(Rows::new(batch, 20).unwrap()).unwrap());
        builder.finish().unwrap();
        assert!(folder.read("one.lsh") == folder.read("two.lsh"), "{}", label(&options));
    }
}

#[test]
fn another_seed_hashes_differently() {
    let (folder, data) = (Folder::new(), Data::clustered(300, 8, 1));
    for mut options in every_recipe() {
        let [first, second] = [1, 2].map(|seed| {
            options.recipe.seed = seed;
            let info = folder.index("a.lsh", &data, &options).info().unwrap();
            let postings = info.segments.iter().find(|segment| segment.name.starts_with("postings")).unwrap();
            folder.read("a.lsh")[postings.offset as usize..][..postings.bytes as usize].to_vec()
        });
        assert!(first != second, "{}", label(&options));
    }
}

#[test]
fn batches_threads_and_pread_give_the_answers_of_single_queries() {
    let (folder, (data, queries)) = (Folder::new(), Data::clustered(2040, 20, 2).hold_out(40));
    for options in every_recipe() {
        let index = folder.index("a.lsh", &data, &options);
        let copying = open_with(index.path(), Io::Pread).unwrap();
        for query in every_route(7) {
            let single = one_by_one(&index, &queries, &query);
            for (index, threads) in [(&index, 1), (&index, 2), (&copying, 2)] {
                let batch = index.search_batch(queries.rows(), &query.clone().threads(threads)).unwrap();
                assert!(batch == single, "{}, {threads} threads, {query:?}", label(&options));
            }
        }
    }
}

#[test]
fn threads_that_share_a_fresh_index_get_the_same_answers() {
    let (folder, (data, queries)) = (Folder::new(), Data::clustered(2020, 20, 3).hold_out(20));
    for options in every_recipe() {
        let query = Query::nearest(5).route(lshdb::Route::Buckets);
        let right = one_by_one(&folder.index("a.lsh", &data, &options), &queries, &query);
        let index = Index::open(folder.path("a.lsh")).unwrap();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| assert!(one_by_one(&index, &queries, &query) == right));
            }
        });
    }
}

/// A large batch of exact searches rules rows out by rounded dot products, whose error bound must hold for any data.
#[test]
fn a_large_exact_batch_equals_single_exact_searches() {
    type Change = fn(usize, usize, f32) -> f32;
    let changes: [(&str, Change); 10] = [
        ("plain", |_, _, v| v),
        ("many ties", |_, column, v| if column == 0 { 1.0 } else { v.signum() }),
        ("bytes", |_, _, v| (v * 30.0 + 128.0).round().clamp(1.0, 255.0)),
        ("off-centre", |_, _, v| v + 1e4),
        ("nearly equal", |_, _, v| 1.0 + v * 1e-6),
        ("tiny", |_, _, v| v * 1e-30),
        ("small", |_, _, v| v * 1e-21),
        ("huge", |_, _, v| v * 1e17),
        ("unequal rows", |row, _, v| v * 10f32.powi(row as i32 % 31 - 15)),
        ("unequal columns", |_, column, v| v * 10f32.powi(column as i32 % 7 - 3)),
    ];
    let folder = Folder::new();
    let mut recipes = every_recipe();
    recipes.retain(|options| options.recipe.family == lshdb::Family::Voronoi);
    for (options, (what, change)) in recipes.iter().flat_map(|options| changes.map(|change| (options, change))) {
        for dim in [2, 37] {
            let (data, queries) = Data::clustered(540, dim, 4).map(change).hold_out(40);
            let index = folder.index("a.lsh", &data, options);
            for query in [1, 10].map(|k| Query::nearest(k).exact().threads(1)) {
                let batch = index.search_batch(queries.rows(), &query).unwrap();
                assert!(batch == one_by_one(&index, &queries, &query), "{}, {what}, {dim} dimensions", label(options));
            }
        }
    }
}

#[cfg(feature = "cli")]
#[test]
fn every_kernel_builds_the_same_bytes_and_gives_the_same_answers() {
    use crate::support::command::Ran;
    use crate::support::npy;

    let (folder, (data, queries)) = (Folder::new(), Data::clustered(530, 37, 5).hold_out(30));
    folder.write("rows.npy", npy::float32(&data));
    folder.write("queries.npy", npy::float32(&queries));
    for options in every_recipe() {
        let lshdb::Recipe { family, metric, .. } = options.recipe;
        let results_of = |kernel: &str| {
            let run = |line: &str| Ran::from(folder.command(line).env("LSHDB_KERNEL", kernel).output().unwrap());
            run(&format!("build rows.npy -o a.lsh --force --family {family} --metric {metric}")).succeeds();
            assert_eq!(run("info a.lsh").succeeds()[0]["kernel"], kernel);
            let search = |route| run(&format!("search a.lsh queries.npy --route {route}")).succeeds();
            (folder.read("a.lsh"), lshdb::Route::ALL.iter().map(search).collect::<Vec<_>>())
        };
        let scalar = results_of("scalar");
        for kernel in lshdb::kernels::Kernel::available().iter().skip(1).map(|kernel| kernel.name()) {
            let results = results_of(kernel);
            assert!(results.0 == scalar.0, "{}: {kernel} builds other bytes", label(&options));
            assert!(results.1 == scalar.1, "{}: {kernel} gives other answers", label(&options));
        }
    }
}
