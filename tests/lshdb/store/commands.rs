//! The commands that write, and those that read, on stores.

use serde_json::{Value, json};

use crate::command::folder_with_inputs;
use crate::support::{Data, Folder, assert_mentions, npy};

fn info(folder: &Folder, name: &str) -> Value {
    folder.run(&format!("info {name}")).succeeds().remove(0)
}

fn nearest(folder: &Folder, name: &str) -> Value {
    folder.run(&format!("search {name} queries.npy -k 9")).succeeds()[0]["ids"].take()
}

#[test]
fn rows_are_appended_replaced_and_deleted_in_a_store_or_a_file() {
    for form in ["--store", ""] {
        let folder = folder_with_inputs();
        folder.run(&format!("build rows.npy -o a --metric l2 {form}")).succeeds();
        let appended = folder.run("append a queries.npy --json").succeeds();
        assert_eq!(appended, [json!({"appended": 2, "replaced": 0, "deleted": 0, "first_id": 3})]);
        folder.write("ids.txt", "1\n8\n");
        folder.run("append a queries.npy --ids ids.txt").fails(2, &["1", "already", "upsert"]);
        assert_eq!(folder.run("append a queries.npy --ids ids.txt --upsert --json").succeeds()[0]["replaced"], 1);
        assert_eq!(nearest(&folder, "a"), json!([0, 1, 3, 2, 4, 8]));

        let deleted = folder.run("delete a 0 99 --ids ids.txt");
        assert_mentions(&deleted.stderr, &["3 rows deleted", "1 of the ids"]);
        folder.run("delete a").fails(2, &["required"]);
        folder.run("delete a seven").fails(2, &["integers", "seven"]);
        folder.run("compact a").succeeds();
        assert_eq!(nearest(&folder, "a"), json!([3, 2, 4]));
        folder.run("append missing rows.npy").fails(2, &["missing"]);
        assert_eq!(folder.names(), ["a", "ids.txt", "queries.npy", "rows.npy"]);
    }
}

#[test]
fn payloads_are_updated_from_a_table_and_rows_are_replaced_by_a_condition() {
    for form in ["--store", ""] {
        let folder = Folder::new();
        let rows = || -> Vec<Value> {
            folder.run("export a -o out.jsonl --force").succeeds();
            serde_json::Deserializer::from_slice(&folder.read("out.jsonl")).into_iter().flatten().collect()
        };
        folder.write("rows.csv", "id,text,doc,price\n007,one two,a,1.5\n7,three four,a,2.5\nx,five six,b,3.5\n");
        folder.run(&format!("build rows.csv -o a --payload doc,price {form}")).succeeds();
        folder.write("new.csv", "id;price;stock\n7;9,5;4\n");
        assert_mentions(folder.run("update a new.csv").stderr, &["1 rows updated", "left out", "stock"]);
        folder.write("new.jsonl", "{\"id\": \"x\", \"stock\": 2}\n{\"id\": \"007\", \"price\": null}\n");
        assert_eq!(folder.run("update a new.jsonl --payload all --json").succeeds()[0]["replaced"], 2);
        let updated = [
            json!({"id": "7", "text": "three four", "doc": "a", "price": 9.5, "stock": null}),
            json!({"id": "x", "text": "five six", "doc": "b", "price": 3.5, "stock": 2}),
            json!({"id": "007", "text": "one two", "doc": "a", "price": null, "stock": null}),
        ];
        assert_eq!(rows(), updated);

        for (table, words) in [
            ("id,price\nx,1\ngone,2\n", ["no row", "gone"]),
            ("sku,price\nx,1\n", ["needs ids", "column"]),
            ("id,cost\nx,1\n", ["no payload column", "name it"]),
        ] {
            folder.write("bad.csv", table);
            folder.run("update a bad.csv").fails(2, &words);
        }
        folder.write("again.csv", "id,text,doc\nx,seven eight,a\n");
        folder.run("append a again.csv --delete-where doc=? --param a").fails(2, &["already"]);
        assert_eq!(rows(), updated);
        folder.write("again.csv", "id,text,doc\n7,seven eight,a\n");
        assert_mentions(folder.run("append a again.csv --delete-where doc=? --param a").stderr, &["2 deleted"]);
        assert_eq!(rows().iter().map(|row| &row["text"]).collect::<Vec<_>>(), ["five six", "seven eight"]);
    }
}

#[test]
fn ids_that_look_like_numbers_reach_an_index_of_strings() {
    let folder = folder_with_inputs();
    folder.write("ids.txt", "a\n007\n7\n");
    folder.write("more.txt", "8\n9\n");
    folder.run("build rows.npy -o live --store --metric l2 --ids ids.txt").succeeds();
    folder.run("append live queries.npy --ids more.txt").succeeds();
    folder.run("delete live 7 9").succeeds();
    assert_eq!(nearest(&folder, "live"), json!(["8", "a", "007"]));
}

#[test]
fn unpack_and_pack_give_back_the_same_file_and_overwrite_nothing_unasked() {
    let folder = folder_with_inputs();
    folder.run("build rows.npy -o a.lsh --metric l2 --meta model=one").succeeds();
    folder.run("unpack a.lsh -o live").succeeds();
    folder.run("pack live -o b.lsh").succeeds();
    assert!(folder.read("a.lsh") == folder.read("b.lsh"));
    folder.run("pack live -o b.lsh").fails(2, &["exists"]);
    folder.run("unpack a.lsh -o live").fails(2, &["exists"]);
    folder.run("unpack live -o live --force").fails(2, &["input"]);
    folder.run("unpack a.lsh -o . --force").fails(2, &["not a store"]);
    folder.run("build rows.npy -o live --metric l2 --force").fails(2, &["directory"]);
    folder.run("append live rows.npy").succeeds();
    folder.run("pack live -o b.lsh --force").succeeds();
    assert_eq!(
        (&info(&folder, "b.lsh")["rows"], &info(&folder, "b.lsh")["meta"]),
        (&json!(6), &json!({"model": "one"}))
    );
}

#[test]
fn info_and_verify_cover_every_part_and_the_catalog() {
    let folder = folder_with_inputs();
    folder.write("rows.npy", npy::float32(&Data::gaussian(100, 2, 1)));
    folder.run("build rows.npy -o live --store --metric l2").succeeds();
    folder.run("append live queries.npy").succeeds();
    folder.run("delete live 5").succeeds();
    let facts = info(&folder, "live");
    let counts =
        [&facts["rows"], &facts["unsealed_rows"], &facts["parts"][0]["rows"], &facts["parts"][0]["deleted_rows"]];
    assert_eq!(counts, [101, 2, 99, 1]);
    let verify = format!("verify live --digest {}", facts["digest"].as_str().unwrap());
    folder.run(&verify).succeeds();
    folder.run("delete live 6").succeeds();
    folder.run(&verify).fails(2, &["digest"]);

    let part = format!("live/{}", facts["parts"][0]["name"].as_str().unwrap());
    let mut bytes = folder.read(&part);
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    folder.write(&part, bytes);
    folder.run("verify live").fails(3, &["part-", "byte"]);
    folder.write("live/catalog.redb", "");
    folder.run("info live").fails(3, &["catalog"]);
}

#[test]
fn the_commands_that_read_serve_a_store_at_every_stage_of_its_life() {
    for family in ["voronoi", "hyperplane", "sphere", "pstable"] {
        let folder = Folder::new();
        folder.write("none.npy", npy::float32(&Data::gaussian(0, 8, 1)));
        folder.write("rows.npy", npy::float32(&Data::gaussian(150, 8, 1)));
        folder.run(&format!("build none.npy -o live --store --metric l2 --family {family}")).succeeds();
        assert_mentions(&folder.run("eval live rows.npy").succeeds()[0]["advice"], &["nothing to measure"]);
        let stages = [("compact live", 0), ("append live rows.npy", 150), ("eval live rows.npy --calibrate", 150)];
        for (write, rows) in stages.into_iter().chain([("append live rows.npy", 300), ("delete live 0 299", 298)]) {
            folder.run(write).succeeds();
            let facts = info(&folder, "live");
            assert_eq!((&facts["rows"], &facts["family"]), (&json!(rows), &json!(family)), "{write}");
            assert_eq!(folder.run("verify live").succeeds()[0]["rows"], rows);
            if rows > 0 {
                folder.run("eval live --min-recall 1").succeeds();
                folder.run("eval live rows.npy --report report.html --force").succeeds();
            }
            if (write, rows) == stages[1] {
                folder.run("hash live rows.npy").fails(2, &["compact"]);
            } else if rows > 0 {
                assert_eq!(folder.run("hash live rows.npy").succeeds().len(), 150);
            }
        }
    }
}
