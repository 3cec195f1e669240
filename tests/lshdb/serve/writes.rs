//! `lshdb serve --write`.

use lshdb::{Error, Index, Store};
use serde_json::{Value, json};

use crate::support::command::Ran;
use crate::support::server::{Reply, Server};
use crate::support::{Data, Folder, l2};

const TOKEN: &str = "made-up-for-this-test";

pub fn start(folder: &Folder, arguments: &str) -> Server {
    let mut server =
        Server::start(folder.serve_command(&format!("live --write {arguments}")).env("LSHDB_TOKEN", TOKEN));
    server.token = Some(TOKEN);
    server
}

/// The writer of an empty store of two dimensions.
pub fn writing(arguments: &str) -> (Folder, Server) {
    let folder = Folder::new();
    Store::create(folder.path("live"), 2, &l2()).unwrap();
    let server = start(&folder, arguments);
    (folder, server)
}

fn done(appended: usize, replaced: usize, deleted: usize, first_id: Option<u64>) -> Value {
    json!({"appended": appended, "replaced": replaced, "deleted": deleted, "first_id": first_id})
}

#[test]
fn a_write_is_visible_here_and_to_other_processes_once_it_is_answered() {
    let (folder, server) = writing("");
    let rows = |ids: Value| server.post("/get", json!({"ids": ids, "tagged": true})).json()["rows"].clone();
    let payloads = json!([{"lang": "en", "day": {"$date": "2024-05-01"}}, null, {"lang": "de"}]);
    let body = json!({"vectors": [[0, 0], [1, 0], [2, 0]], "ids": ["a", "b", "7"], "payloads": payloads});
    assert_eq!(server.post("/append", body).json(), done(3, 0, 0, None));
    assert_eq!(rows(json!(["a"]))[0], json!({"id": "a", "vector": [0.0, 0.0], "payload": payloads[0]}));
    assert_eq!(Index::open(folder.path("live")).unwrap().len(), 3);

    let body = json!({"vectors": [[5, 5]], "ids": ["a"], "payloads": {"lang": ["fr"]}, "upsert": true});
    assert_eq!(server.post("/append", body).json(), done(0, 1, 0, None));
    assert_eq!(rows(json!(["a"]))[0]["payload"], json!({"lang": "fr", "day": {"$date": "2024-05-01"}}));
    assert_eq!(server.post("/update", json!({"ids": "b", "payloads": {"lang": ["x"]}})).json(), done(0, 1, 0, None));
    assert_eq!(
        rows(json!(["b"]))[0],
        json!({"id": "b", "vector": [1.0, 0.0], "payload": {"lang": ["x"], "day": null}})
    );
    assert_eq!(server.post("/delete", json!({"ids": ["b", "none"]})).json(), done(0, 0, 1, None));
    let steps = json!([
        {"update": {"ids": ["a"], "payloads": [{"lang": "de"}]}},
        {"delete": {"where": "lang = ?", "params": ["de"]}},
        {"append": {"vectors": [[3, 4]], "ids": ["c"]}},
    ]);
    assert_eq!(server.post("/transaction", json!({"steps": steps})).json(), done(1, 1, 2, None));
    server.post("/compact", "").json();
    assert_eq!(server.post("/search", json!({"vector": [0, 0]})).json(), json!({"ids": ["c"], "distances": [5.0]}));
    assert_eq!(server.get("/info", &[]).json()["parts"].as_array().unwrap().len(), 1);
    server.await_metric("lshdb_rows 1");
}

#[test]
fn a_wrong_write_is_told_why_and_changes_nothing() {
    let (_folder, server) = writing("--max-write 300");
    assert_eq!(server.post("/append", json!({"vectors": [[0, 0]]})).json(), done(1, 0, 0, Some(0)));
    let one = json!({"append": {"vectors": [[1, 1]]}});
    let cases: [(&str, Value, &[&str]); 17] = [
        ("/append", json!({}), &["one of"]),
        ("/append", json!({"vectors": [[1, 1], [1]]}), &["row 1", "2 dimensions"]),
        ("/append", json!({"texts": ["a"]}), &["vectors"]),
        ("/append", json!({"vectors": [[1, 1]], "ids": [1, 2]}), &["1 rows but 2 ids"]),
        ("/append", json!({"vectors": [[1, 1]], "ids": [0]}), &["already"]),
        ("/append", json!({"vectors": [[1, 1], [1, 1]], "ids": [4, 4]}), &["same id"]),
        ("/append", json!({"vectors": [[1, 1]], "ids": ["a"]}), &["integers"]),
        ("/append", json!({"vectors": [[1, 1]], "ids": [-1]}), &["unsigned"]),
        ("/append", json!({"vectors": [[1, 1]], "upsert": true}), &["needs ids"]),
        ("/append", json!({"vectors": [[1, 1]], "payloads": {"a": [1, 2]}}), &["\"a\" has 2"]),
        ("/append", json!({"vectors": [[1, 1]], "payloads": [3]}), &["row 0", "object"]),
        ("/append?upsert=true", json!({"vectors": [[1, 1]], "ids": [0]}), &["in the body"]),
        ("/update", json!({"ids": [9], "payloads": [{"a": 1}]}), &["no row", "9"]),
        ("/delete", json!({}), &["either"]),
        ("/delete", json!({"ids": [0], "where": "TRUE"}), &["either"]),
        ("/transaction", json!({"steps": [one, {"erase": {}}]}), &["step 1", "erase"]),
        ("/transaction", json!({"steps": [one, {"delete": {"where": "colour = 1"}}]}), &["colour"]),
    ];
    for (path, body, words) in cases {
        server.post(path, body).fails(400, words);
    }
    server.post("/append", json!({"vectors": vec![[1, 1]; 99]})).fails(413, &["300 bytes"]);
    let arrow = ["Content-Type: application/vnd.apache.arrow.stream"];
    Reply::read(server.send("/append", &arrow, "no stream")).fails(400, &["Arrow"]);
    Reply::read(server.send("/delete?upsert=true", &arrow, "")).fails(400, &["does not take upsert"]);
    Reply::read(server.send("/delete", &["Idempotency-Sequence: 1"], "{}")).fails(400, &["Idempotency-Key"]);
    assert_eq!(server.post("/count", "{}").json()["count"], 1);
}

#[test]
fn writing_needs_the_option_a_token_a_store_and_its_lock() {
    let (folder, mut server) = writing("");
    let refusal = |arguments| Ran::from(folder.serve_command(arguments).env("LSHDB_TOKEN", TOKEN).output().unwrap());
    Ran::from(folder.serve_command("live --write").output().unwrap()).fails(2, &["needs a token"]);
    refusal("live --write --wait 0.05").fails(1, &["being written"]);
    folder.index("a.lsh", &Data::gaussian(3, 2, 1), &l2());
    refusal("a.lsh --write").fails(2, &["needs a store"]);
    assert!(matches!(Store::open(folder.path("live")), Err(Error::Locked { .. })));

    let reader = folder.serve("live");
    server.token = None;
    for path in ["/append", "/update", "/delete", "/transaction", "/compact"] {
        server.post(path, "{}").fails(401, &["Bearer"]);
        reader.post(path, "{}").fails(403, &["--write"]);
    }
}

#[test]
fn a_write_that_comes_again_is_applied_once_even_after_a_kill_or_a_stop() {
    let (folder, mut server) = writing("");
    let append = |server: &Server, key: &str, sequence: u64, value: u8| {
        let headers = [format!("Idempotency-Key: {key}"), format!("Idempotency-Sequence: {sequence}")];
        Reply::read(server.send("/append", &[&headers[0], &headers[1]], json!({"vectors": [[value, 0]]})))
    };
    // The first commits go to the tables, and the later ones to the journal.
    let keys = ["a", "b", "c", "d"];
    for is_killed in [true, false, true] {
        for (key, id) in keys.into_iter().zip(0..).cycle().take(8) {
            assert_eq!(append(&server, key, 5, 1).json(), done(1, 0, 0, Some(id)));
        }
        if is_killed {
            server.child.kill().unwrap()
        } else {
            server.terminate()
        }
        assert_eq!(server.child.wait().unwrap().success(), !is_killed);
        server = start(&folder, "");
    }
    append(&server, "a", 5, 2).fails(400, &["another write"]);
    append(&server, "a", 4, 1).fails(400, &["number 5"]);
    assert_eq!(append(&server, "a", 6, 1).json(), done(1, 0, 0, Some(4)));
    assert_eq!(server.post("/count", "{}").json()["count"], 5);
}

#[test]
fn writers_share_commits_and_a_failure_is_its_own_writers_alone() {
    let (folder, mut server) = writing("");
    let mut writes = 0;
    // Whether writes meet is up to the scheduler, but they cannot miss each other for ever.
    while server.metric("lshdb_commits_total") >= writes {
        assert!(writes < 100_000);
        let send = |id| server.send("/append", &[], json!({"vectors": [[id, 0]], "ids": [id]}));
        let sent: Vec<_> = (writes..writes + 32).flat_map(|id| [send(id), send(id)]).collect();
        let statuses: Vec<u16> = sent.into_iter().map(|stream| Reply::read(stream).status).collect();
        assert!(statuses.chunks(2).all(|twins| twins == [200, 400] || twins == [400, 200]), "{statuses:?}");
        writes += 32;
    }
    server.terminate();
    assert_eq!(server.child.wait().unwrap().code(), Some(0));
    assert!(!folder.path("live/catalog.journal").exists());
    assert_eq!(Index::open(folder.path("live")).unwrap().len(), writes);
}
