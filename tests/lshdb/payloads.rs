//! Payloads come back as they went in, and rounded rows as they were rounded.

use lshdb::{Batch, Builder, Column, Element, Id, Index, Metric, Query, Records, Store, StoreAs, Value, limits};

use crate::support::truth::Truth;
use crate::support::{Data, Folder, assert_refused, every_route, l2, recipes_for, saving, text_ids, unheard};

fn every_kind() -> Vec<Value> {
    let texts = ["", "\0 \"é\"\n<script>"].map(Value::from);
    let numbers = [i64::MIN.into(), u64::MAX.into(), 0.into(), f64::MIN_POSITIVE.into(), f64::NEG_INFINITY.into()];
    let others = [
        Value::Null,
        true.into(),
        false.into(),
        Value::Bytes(Vec::new()),
        Value::Bytes((0..=255).cycle().take(10_000).collect()),
        Value::Date(-1),
        Value::Timestamp { nanos: -1, is_utc: true },
        Value::Timestamp { nanos: 1 << 70, is_utc: false },
        Value::Decimal("-12345678901234567890.10".into()),
        Value::Json("{\"a\":[1,null]}".into()),
    ];
    texts.into_iter().chain(numbers).chain(others).collect()
}

fn all_records(index: &Index) -> Records {
    let mut all = Records::new(index.dim());
    let append = |records| {
        all.append(records);
        Ok(())
    };
    index.records(append).unwrap();
    all
}

#[test]
fn every_kind_of_value_survives_build_store_compaction_and_pack() {
    let (folder, data, ids, kinds) = (Folder::new(), Data::gaussian(300, 5, 1), text_ids(300), every_kind());
    let columns = [Column::new("mixed", kinds.iter().cycle().take(300).cloned()), Column::new("Row", 0..300)];
    let batch = Batch::from(data.rows()).ids(&ids).payloads(&columns);
    let store = Store::create(folder.path("live"), 5, &l2()).unwrap();
    store.append(batch).unwrap();
    let unsealed = store.index().unwrap();
    store.pack(folder.path("packed.lsh"), false).unwrap();
    store.compact(false).unwrap();
    let built = folder.index_of("built.lsh", batch, &l2());
    built.unpack(folder.path("unpacked"), &saving(false), unheard).unwrap();
    let [packed, unpacked] = ["packed.lsh", "unpacked"].map(|name| Index::open(folder.path(name)).unwrap());
    for index in [built, unsealed, store.index().unwrap(), packed, unpacked] {
        assert_eq!(all_records(&index), Records::from(batch), "{index:?}");
        for (row, kind) in kinds.iter().enumerate() {
            let expected = vec![("Row".to_owned(), Value::from(row as u64)), ("mixed".to_owned(), kind.clone())];
            let found = index.search(data.row(row), &Query::nearest(1).select(["row", "mixed"])).unwrap();
            assert_eq!(found.payloads, Some(vec![expected.clone()]));
            assert_eq!(index.payload(&ids[row], &["Row".into(), "mixed".into()]).unwrap(), Some(expected));
        }
        assert_eq!(index.payload(&"absent".into(), &[]).unwrap(), None);
        assert_refused(index.search(data.row(0), &Query::nearest(1).select(["nope"])), &["nope", "mixed"]);
    }
}

#[test]
fn a_column_is_null_in_rows_that_came_without_it_and_an_upsert_keeps_the_columns_that_it_lacks() {
    let (folder, row) = (Folder::new(), Data::of(&[[1.0]]));
    let store = Store::create(folder.path("live"), 1, &l2()).unwrap();
    let (a, b) = ([Column::new("a", [1])], [Column::new("b", ["x"])]);
    for payloads in [&[][..], &a, &a] {
        store.append(Batch::from(row.rows()).payloads(payloads)).unwrap();
    }
    store.compact(false).unwrap();
    store.upsert(Batch::from(row.rows()).ids(&[Id::Int(2)]).payloads(&b)).unwrap();
    let expected =
        [Column::new("a", [Value::Null, 1.into(), 1.into()]), Column::new("b", [Value::Null, Value::Null, "x".into()])];
    for _ in ["in two parts", "in one"] {
        let index = store.index().unwrap();
        assert_eq!(all_records(&index).payloads, expected);
        let found = index.search(&[1.0], &Query::nearest(3).select(["b"])).unwrap().payloads.unwrap();
        assert_eq!(Column::new("b", found.into_iter().map(|mut payload| payload.remove(0).1)), expected[1]);
        store.compact(false).unwrap();
    }
}

#[test]
#[cfg(feature = "sql")]
fn an_upsert_inherits_from_the_row_that_the_steps_before_it_leave() {
    let (folder, row) = (Folder::new(), Data::of(&[[1.0]]));
    let store = Store::create(folder.path("live"), 1, &l2()).unwrap();
    let first = [Column::new("a", [1; 3]), Column::new("b", [1; 3])];
    store.append(Batch::from(Data::of(&[[1.0]; 3]).rows()).payloads(&first)).unwrap();
    let mut changes = store.transaction();
    let upsert = |changes: &mut lshdb::Transaction, id: u64, payloads: &[Column]| {
        changes.upsert(Batch::from(row.rows()).ids(&[id.into()]).payloads(payloads)).unwrap();
    };
    // After this much, the batches wait on the disk.
    upsert(&mut changes, 9, &[Column::new("a", [Value::Bytes(vec![0; 17 << 20])])]);
    upsert(&mut changes, 0, &[Column::new("a", [2])]);
    upsert(&mut changes, 0, &[Column::new("a", [Value::Absent])]);
    changes.delete(&[1.into(), 9.into()]);
    upsert(&mut changes, 1, &[Column::new("a", [3])]);
    upsert(&mut changes, 2, &[Column::new("a", [4])]);
    changes.delete_where(&lshdb::Filter::sql("a = 4 AND b = 1", &[]).unwrap());
    assert_eq!(store.commit(changes).unwrap().deleted, 3);
    let expected = [Column::new("a", [2, 3]), Column::new("b", [1.into(), Value::Null])];
    assert_eq!(all_records(&store.index().unwrap()).payloads, expected);

    let half = |name| [Column::new(name, [Value::Bytes(vec![0; limits::MAX_PAYLOAD_BYTES / 2 + 1])])];
    let mut changes = store.transaction();
    ["a", "b"].into_iter().for_each(|name| upsert(&mut changes, 0, &half(name)));
    assert_refused(store.commit(changes), &["payload of row 1", "bytes"]);
}

#[test]
fn bad_payloads_are_refused_and_add_nothing() {
    let (folder, row) = (Folder::new(), Data::of(&[[1.0]]));
    let mut builder = Builder::create(folder.path("a.lsh"), 1, &l2()).unwrap();
    let cases: [(Vec<Column>, &[&str]); 5] = [
        (vec![Column::new("a", [1, 2])], &["1 rows", "2 values"]),
        (vec![Column::new("a", [1]), Column::new("a", [1])], &["two columns"]),
        (vec![Column::new("", [1])], &["name"]),
        ((0..=limits::MAX_COLUMNS).map(|i| Column::new(format!("c{i}"), [1])).collect(), &["1024"]),
        (vec![Column::new("a", [Value::Bytes(vec![0; limits::MAX_PAYLOAD_BYTES + 1])])], &["row 0", "bytes"]),
    ];
    for (columns, words) in cases {
        assert_refused(builder.add(Batch::from(row.rows()).payloads(&columns)), words);
    }
    assert_eq!(builder.finish().unwrap().rows, 0);
    assert!(Index::open(folder.path("a.lsh")).unwrap().columns().unwrap().is_empty());
}

#[test]
fn rows_stored_as_a_smaller_type_are_searched_as_rounded() {
    let (folder, (data, queries)) = (Folder::new(), Data::clustered(630, 21, 1).hold_out(30));
    let smaller = [(StoreAs::F16, Element::F16, 1.0 / 2048.0), (StoreAs::I8, Element::ScaledI8, 1.0 / 253.0)];
    let recipes = [Metric::Cosine, Metric::L2, Metric::Ip].map(|metric| recipes_for(metric).remove(0));
    for ((store_as, element, error), mut options) in smaller.into_iter().flat_map(|s| recipes.clone().map(|r| (s, r))) {
        options.recipe.store_as = Some(store_as);
        let index = folder.index("a.lsh", &data, &options);
        assert_eq!(index.info().unwrap().stored_as, element);
        let rounded = Data { values: all_records(&index).values, dim: data.dim };
        assert_ne!(rounded.values, data.values);
        for (before, after) in data.rows().iter().zip(rounded.rows().iter()) {
            let largest = before.iter().fold(0.0, |most, value| value.abs().max(most));
            assert!(before.iter().zip(after).all(|(a, b)| (a - b).abs() <= error * largest), "{store_as}");
        }
        let truth = Truth::new(options.recipe.metric, &rounded, &queries, 5);
        for query in every_route(5) {
            assert!(truth.recall(&index.search_batch(queries.rows(), &query).unwrap(), 5) > 0.85, "{query:?}");
        }
        // A merge rounds again, which must change nothing.
        let store = Store::create(folder.path("live"), data.dim, &options).unwrap();
        store.append(data.rows()).and_then(|_| store.compact(true)).unwrap();
        assert_eq!(all_records(&store.index().unwrap()).values, rounded.values);
    }
}

#[test]
fn a_row_that_half_precision_cannot_hold_is_refused() {
    let (folder, mut options) = (Folder::new(), l2());
    options.recipe.store_as = Some(StoreAs::F16);
    for value in [1e5, 1e-12] {
        let mut builder = Builder::create(folder.path("a.lsh"), 1, &options).unwrap();
        assert_refused(builder.add(Data::of(&[[1.0], [value]]).rows()), &["row 1", "f16"]);
    }
}
