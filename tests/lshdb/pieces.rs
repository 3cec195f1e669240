//! Budgets, shared parameters and merging. None of them changes the file.

use lshdb::{
    Batch, BuildOptions, Builder, Column, DedupOptions, Deduper, Document, Family, Id, Index, Metric, Records, Store,
    limits,
};

use crate::support::texts::{Author, LATIN, minhash};
use crate::support::{
    Data, Folder, assert_refused, build, every_recipe, l2, label, options, saving, text_ids, unheard,
};

/// With string ids, a payload, and a row that under cosine and jaccard is not hashed.
fn records(metric: Metric, rows: usize) -> Records {
    let (mut author, ids) = (Author::new(1), text_ids(rows));
    let texts: Vec<Document> = (0..rows).map(|row| author.text(LATIN, if row == 7 { 0 } else { 30 }).into()).collect();
    let data = Data::clustered(rows, 8, 1).map(|row, _, value| if row == 7 { 0.0 } else { value });
    let batch = if metric == Metric::Jaccard { Batch::from(&texts[..]) } else { Batch::from(data.rows()) };
    batch.ids(&ids).payloads(&[Column::new("row", (0..rows).map(|row| row.to_string()))]).into()
}

fn only(records: &Records, keep: impl Fn(usize) -> bool) -> Records {
    let mut some = records.clone();
    some.retain(keep);
    some
}

fn trained(folder: &Folder, sample: &Records, total: Option<usize>, options: &BuildOptions) -> BuildOptions {
    let mut builder = Builder::create(folder.path("params"), sample.dim, options).unwrap();
    builder.add(sample.batch().unwrap()).unwrap();
    assert_eq!(builder.train(total).unwrap().rows, 0);
    let mut given = BuildOptions::new(options.recipe.metric);
    (given.params, given.force) = (Some(Index::open(folder.path("params")).unwrap().params().unwrap()), true);
    given
}

#[test]
fn pieces_with_the_same_parameters_merge_without_hashing_into_the_file_of_one_build() {
    for options in every_recipe().into_iter().chain([minhash()]) {
        let (folder, all) = (Folder::new(), records(options.recipe.metric, 900));
        let (whole, given) =
            (folder.index_of("whole", all.batch().unwrap(), &options), trained(&folder, &all, None, &options));
        let piece = |rows: std::ops::Range<usize>| {
            folder.index_of(&format!("{rows:?}"), only(&all, |row| rows.contains(&row)).batch().unwrap(), &given)
        };
        let pieces = [0..500, 500..500, 500..501, 501..900].map(piece);
        let merged = Index::merge(&pieces, folder.path("merged"), &saving(false), unheard).unwrap();
        assert_eq!((merged.hashed, merged.digest), (false, whole.digest()), "{}", label(&options));
        whole.verify_deeply(0, None, unheard).unwrap();
    }
}

#[test]
fn a_merge_leaves_out_the_deleted_rows_of_a_store() {
    for options in [options(Family::Voronoi, Metric::Cosine), options(Family::Pstable, Metric::L2)] {
        let (folder, all) = (Folder::new(), records(options.recipe.metric, 900));
        let mut given = trained(&folder, &all, None, &options);
        let rest = folder.index_of("rest", only(&all, |row| row % 9 > 0).batch().unwrap(), &given);
        given.store = true;
        folder.index_of("live", all.batch().unwrap(), &given);
        let store = Store::open(folder.path("live")).unwrap();
        store.delete(&only(&all, |row| row % 9 == 0).ids.unwrap()).unwrap();
        let merged = Index::merge(&[store.index().unwrap()], folder.path("merged"), &saving(false), unheard).unwrap();
        assert_eq!((merged.hashed, merged.digest), (false, rest.digest()));
    }
}

#[test]
fn pieces_are_trained_again_if_their_parameters_differ_or_are_outgrown() {
    let (folder, all) = (Folder::new(), records(Metric::L2, 4000));
    let (whole, sample) = (folder.index_of("whole", all.batch().unwrap(), &l2()), only(&all, |row| row < 200));
    let merge = |options: &BuildOptions| {
        let half =
            |half| folder.index_of(&format!("{half}"), only(&all, |row| row / 2000 == half).batch().unwrap(), options);
        let merged = Index::merge(&[half(0), half(1)], folder.path("merged"), &saving(true), unheard).unwrap();
        assert_eq!(merged.hashed, merged.digest == whole.digest());
        merged.hashed
    };
    assert!(merge(&l2()));
    assert!(merge(&trained(&folder, &sample, None, &l2())));
    assert!(!merge(&trained(&folder, &sample, Some(4000), &l2())));
}

#[test]
fn a_clash_between_pieces_or_with_the_parameters_is_refused() {
    let (folder, data) = (Folder::new(), Data::gaussian(10, 4, 1));
    let with = |change: fn(&mut BuildOptions)| {
        let mut options = l2();
        (options.first_id, options.meta) = (100, [("model".to_owned(), "one".to_owned())].into());
        change(&mut options);
        options
    };
    let first = folder.index("first", &data, &with(|options| options.first_id = 0));
    let clash = |other: Index, words: &[&str]| {
        assert_refused(Index::merge(&[first.clone(), other], folder.path("merged"), &saving(true), unheard), words);
    };
    clash(folder.index("other", &data, &with(|options| options.first_id = 9)), &["first and", "other both", "id 9"]);
    clash(folder.index("other", &data, &with(|options| options.recipe.metric = Metric::Ip)), &["metric", "ip", "l2"]);
    clash(folder.index("other", &Data::gaussian(10, 5, 1), &with(|_| {})), &["dimension", "5", "4"]);
    clash(
        folder.index("other", &data, &with(|options| _ = options.meta.insert("model".into(), "two".into()))),
        &["two"],
    );
    clash(folder.index_of("other", Batch::from(data.rows()).ids(&text_ids(10)), &l2()), &["integers", "strings"]);
    assert_refused(Index::merge(&[], folder.path("merged"), &saving(true), unheard), &["no indexes"]);
    assert_refused(
        Index::merge(std::slice::from_ref(&first), folder.path("first"), &saving(true), unheard),
        &["itself"],
    );

    let mut given = l2();
    given.params = Some(first.params().unwrap());
    assert_refused(build(&folder.path("merged"), &Data::gaussian(1, 5, 1), None, &given), &["4", "5"]);
    given.recipe.seed = 1;
    assert_refused(build(&folder.path("merged"), &data, None, &given), &["seed"]);
    given.recipe.metric = Metric::Ip;
    assert_refused(build(&folder.path("merged"), &data, None, &given), &["l2", "ip"]);
    assert_eq!(folder.names(), ["first", "other"]);
}

#[test]
fn rows_ids_and_payloads_that_outgrow_the_memory_make_the_same_file() {
    let (folder, data, mut options) = (Folder::new(), Data::clustered(130_000, 36, 1), l2());
    let long = |row: usize| format!("{:>100}", row * 7919 % 130_003);
    let ids: Vec<Id> = (0..data.len()).map(|row| long(row).into()).collect();
    let build = |options: &BuildOptions, ids: &[Id]| {
        let mut builder = Builder::create(folder.path("a.lsh"), data.dim, options)?;
        for rows in (0..data.len()).step_by(10_000).map(|start| start..start + 10_000) {
            let payloads = [Column::new(if rows.start == 20_000 { "rare" } else { "usual" }, rows.clone().map(long))];
            builder.add(Batch::from(data.rows().slice(rows.clone())).ids(&ids[rows]).payloads(&payloads))?;
        }
        builder.finish()
    };
    let ample = build(&options, &ids).unwrap();
    options.memory = Some(limits::LEAST_MEMORY);
    assert_eq!(build(&options, &ids).unwrap(), ample);
    let index = Index::open(folder.path("a.lsh")).unwrap();
    let payload = index.payload(&ids[29_999], &index.columns().unwrap()).unwrap().unwrap();
    assert_eq!(payload, [("usual".into(), lshdb::Value::Null), ("rare".into(), long(29_999).into())]);

    assert_refused(build(&options, &[&ids[..129_999], &ids[3..4]].concat()), &["rows 3 and 129999"]);
    options.recipe.key_bits = Some(16);
    assert_refused(build(&options, &ids), &["needs a memory of at least"]);
    options.memory = Some(1 << 20);
    assert_refused(build(&options, &ids), &["at least 16 MiB"]);
    assert_eq!(folder.names(), ["a.lsh"]);
}

#[test]
fn a_join_that_outgrows_the_memory_finds_the_same_groups() {
    const ROWS: u64 = 600_000;
    let groups = |memory| {
        let mut options = DedupOptions::new(Metric::Jaccard, 0.05);
        (options.memory, options.threads) = (memory, 2);
        let mut deduper = Deduper::new(0, &options).unwrap();
        for row in 0..ROWS {
            // The last rows repeat the first, and every other one of them has an item more.
            let like = row % 560_000;
            let items = if like < 40_000 { 40 + u64::from(row != like && row % 2 == 0) } else { 2 };
            deduper
                .add_hashed_set((0..items).map(|item| lshdb::Item::hash_int((like << 8 | item).into())).collect())
                .unwrap();
        }
        deduper.finish(None).unwrap().groups()
    };
    let ample = groups(None);
    assert!(ample.len() > 39_600 && ample.iter().all(|group| group[1] == group[0] + 560_000));
    assert!(groups(Some(limits::LEAST_MEMORY)) == ample);
}

#[cfg(feature = "cli")]
#[test]
fn the_commands_train_build_and_merge_make_the_file_of_one_build() {
    let (folder, data) = (Folder::new(), Data::clustered(600, 4, 1));
    let whole = folder.index("whole", &data, &l2());
    for (name, values) in ["a.fbin", "b.fbin"].into_iter().zip(data.values.chunks(300 * 4)) {
        folder.write(name, crate::support::files::bin(&crate::support::files::floats(values), 4, 4));
    }
    folder.run("train a.fbin b.fbin -o params --metric l2").succeeds();
    folder.run("build a.fbin -o a.lsh --params params --memory 16M").succeeds();
    folder.run("build b.fbin -o b.lsh --params params").succeeds();
    folder.run("merge a.lsh b.lsh -o all.lsh").fails(2, &["a.lsh and", "b.lsh both have the id 0"]);
    folder.run("build b.fbin -o b.lsh --params params --first-id 300 --force").succeeds();
    let merged = &folder.run("merge a.lsh b.lsh -o all.lsh --json").succeeds()[0];
    assert_eq!((&merged["digest"], &merged["hashed"]), (&whole.digest().to_string().into(), &false.into()));
    folder.run("verify --deep all.lsh").succeeds();
    folder.run("build a.fbin -o params --params params --force").fails(2, &["input cannot also be the output"]);
    folder.run("compact a.lsh --memory 1M").fails(2, &["16 MiB"]);
    assert!(folder.run("completions bash").stdout.contains("--total-rows"));
}
