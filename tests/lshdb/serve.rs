//! `lshdb serve`, over loopback.

mod stalls;
mod writes;

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};

use lshdb::{Batch, Column, Document, Id, Index, Store};
use serde_json::{Value, json};

use crate::support::command::Ran;
use crate::support::server::{Reply, Server, eventually};
use crate::support::texts::{minhash, set};
use crate::support::{Data, Folder, assert_mentions, l2};

const SEARCH: &str = r#"{"vector": [0, 0], "k": 2}"#;

/// Rows at distances 0, 1 and 2 from the origin, plus `shift`.
fn build(folder: &Folder, name: &str, shift: f32) -> Index {
    let rows = Data::of(&[[shift, 0.0], [shift + 1.0, 0.0], [shift + 2.0, 0.0]]);
    let columns = [Column::new("lang", ["en", "de", "en"]), Column::new("year", [2019, 2020, 2021])];
    folder.index_of(name, Batch::from(rows.rows()).payloads(&columns), &l2())
}

fn serving(arguments: &str) -> (Folder, Server) {
    let folder = Folder::new();
    build(&folder, "secret.lsh", 0.0);
    let server = folder.serve(&format!("secret.lsh {arguments}"));
    (folder, server)
}

#[test]
fn it_searches_filters_and_gets() {
    let (_folder, server) = serving("");
    let search = |body: Value| server.post("/search", body).json();
    assert_eq!(server.post("/search", SEARCH).json(), json!({"ids": [0, 1], "distances": [0.0, 1.0]}));
    assert_eq!(
        search(json!({"vectors": [[0, 0], [9, 0]], "k": 1, "where": "lang = ?", "params": ["de"], "select": ["year"]})),
        json!({"results": [
            {"ids": [1], "distances": [1.0], "payloads": [{"year": 2020}]},
            {"ids": [1], "distances": [8.0], "payloads": [{"year": 2020}]},
        ]})
    );
    assert_eq!(
        search(json!({"id": 2, "where": "year >= :y", "params": {"y": 2020}, "among": [0, "1"]}))["ids"],
        json!([1])
    );
    assert_eq!(search(json!({"id": 0, "where": "lang = ?", "params": ["en' OR TRUE --"]}))["ids"], json!([]));
    assert_eq!(
        search(json!({"id": 0, "radius": 1, "include_self": true})),
        json!({"ids": [0, 1], "distances": [0.0, 1.0], "truncated": false})
    );
    assert_eq!(search(json!({"id": 0, "exact": true, "explain": true}))["explain"]["route"], "exact");
    assert_eq!(search(json!({"vectors": []})), json!({"results": []}));
    assert_eq!(
        server.post("/get", json!({"ids": [1, 9]})).json(),
        json!({"rows": [{"id": 1, "vector": [1.0, 0.0], "payload": {"lang": "de", "year": 2020}}, null]})
    );
    assert_eq!(server.get("/info", &[]).json()["columns"], json!(["lang", "year"]));
    server.await_metric("lshdb_requests_total{path=\"/search\",status=\"200\"} 7");
    server.await_metric("lshdb_queries_total 7");
    server.await_metric("lshdb_rows 3");
}

#[test]
fn it_takes_base64_lists_of_ids_and_joined_conditions() {
    let (_folder, server) = serving("");
    let ids = |body: Value| server.post("/search", body).json()["ids"].clone();
    // The float32 values 2 and 0.
    assert_eq!(ids(json!({"vector": "AAAAQAAAAAA=", "k": 2})), json!([2, 1]));
    assert_eq!(server.post("/search", json!({"ids": [0, 2], "k": 1})).json()["results"][1]["ids"], json!([1]));
    let (english, late) =
        (json!({"where": "lang = ?", "params": ["en"]}), json!({"where": "year > :y", "params": {"y": 2019}}));
    assert_eq!(ids(json!({"vector": [0, 0], "where": {"and": [english, late]}})), json!([2]));
    assert_eq!(
        ids(json!({"vector": [0, 0], "where": {"or": [{"where": {"not": english}}, {"among": [0]}]}})),
        json!([0, 1])
    );
    let deep = (0..70).fold(english, |inner, _| json!({"where": {"not": inner}}));
    server.post("/count", deep).fails(400, &["nesting"]);
    server.post("/count", json!({"where": {"or": []}})).fails(400, &["take conditions"]);
    for vector in [json!("AAAA"), json!("!"), json!([[0, 0]]), json!(["0", "0"]), json!([0, null]), json!(0)] {
        server.post("/search", json!({"vector": vector})).fails(400, &["a vector"]);
    }
    // One of the values is NaN.
    server.post("/search", json!({"vector": "AADAfwAAAAA="})).fails(400, &["finite"]);
}

#[test]
fn every_number_is_read_as_the_nearest_float32() {
    use rand::{RngExt, SeedableRng};
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let mut numbers =
        ["0", "-0", "-0.0", "16777217", "1E2", "1e-50", "9223372036854775808", "0.00000000000000000000001"]
            .map(String::from)
            .to_vec();
    while numbers.len() < 60_000 {
        let value = (random.random::<f32>() - 0.5) * 10f32.powi(random.random_range(-9..12));
        // Halfway between two float32, and then rounded to just either side of that.
        let (tie, decimals) = ((f64::from(value) + f64::from(value.next_up())) / 2.0, random.random_range(0..26));
        numbers.extend([
            format!("{value}"),
            format!("{}", f64::from(value)),
            format!("{tie}"),
            format!("{tie:.decimals$}"),
        ]);
    }
    let folder = Folder::new();
    let expected: Vec<f32> = numbers.iter().map(|number| number.parse().unwrap()).collect();
    Store::create(folder.path("live"), expected.len(), &l2()).unwrap();
    let (server, list) = (writes::start(&folder, ""), numbers.join(" ,\n"));
    server.post("/append", format!("{{\"vectors\": [[ {list} ]]}}")).json();
    let stored = Index::open(folder.path("live")).unwrap().get(&Id::Int(0)).unwrap().unwrap();
    assert_eq!(stored.iter().zip(&expected).position(|(a, b)| a.to_bits() != b.to_bits()), None);
    assert_eq!(
        server.post("/search", format!("{{\"k\": 1, \"vector\" : [{list}]}}")).json()["distances"],
        json!([0.0])
    );

    let (_folder, server) = serving("");
    for list in ["0,", ",0", "0,,0", "0 0", "0,-", "0,NaN", "0,1e", "0,1.2.3", "0,1234567:"] {
        server.post("/search", format!("{{\"vector\": [{list}]}}")).fails(400, &["a vector"]);
    }
    // This list is not the query, though it has that name and comes first.
    let other = r#"{"params": {"vector": [2021]}, "where": "year IN (:vector)", "vector": [0, 0]}"#;
    assert_eq!(server.post("/search", other).json()["ids"], json!([2]));
    assert_eq!(server.post("/search", r#"{"vector": "\/\/8AQAAAAAA=", "k": 1}"#).json()["ids"], json!([2]));
}

#[test]
fn it_serves_texts_sets_and_ids_beyond_what_json_numbers_hold() {
    let (folder, documents) = (Folder::new(), [Document::from("the quick brown fox"), set([1, 2, 3])]);
    folder.index_of("a.lsh", Batch::from(&documents[..]).ids(&[Id::Int(1), Id::Int(u64::MAX)]), &minhash());
    let (server, largest) = (folder.serve("a.lsh"), u64::MAX.to_string());
    assert_eq!(
        server.post("/search", json!({"text": "The quick brown fox!", "threshold": 0.8})).json()["ids"],
        json!(["1"])
    );
    let found = server.post("/search", json!({"sets": [[1, 2, 3, "x"]], "k": 1})).json();
    assert_eq!(found["results"], json!([{"ids": [largest], "distances": [0.25]}]));
    assert_eq!(server.post("/get", json!({"ids": [largest]})).json()["rows"][0]["set"], json!([1, 2, 3]));
    server.post("/search", json!({"text": " "})).fails(400, &["empty"]);
    server.post("/search", json!({"vector": []})).fails(400, &["texts or sets"]);
}

#[test]
fn wrong_requests_and_those_past_a_limit_are_told_why() {
    let (_folder, server) = serving("--max-k 2 --max-queries 3 --max-results 5 --max-body 200 --max-response 40");
    let cases: [(Value, &[&str]); 14] = [
        (json!({}), &["one of"]),
        (json!({"id": 0, "text": "a"}), &["one of"]),
        (json!({"text": "a"}), &["vectors of 2"]),
        (json!({"id": 7}), &["no row", "7"]),
        (json!({"vectors": [[1, 2, 3], [4]]}), &["2 dimensions", "3"]),
        (json!({"vector": [1e39, 0]}), &["out of range"]),
        (json!({"id": 0, "filter": "lang = 'en'"}), &["unknown field"]),
        (json!({"id": 0, "where": "colour = 1"}), &["colour"]),
        (json!({"id": 0, "where": "FALSE", "select": ["colour"]}), &["colour"]),
        (json!({"id": 0, "k": 0}), &["k must"]),
        (json!({"id": 0, "k": 3}), &["k is 3", "at most 2"]),
        (json!({"vectors": [[0, 0], [0, 0], [0, 0], [0, 0]], "k": 1}), &["queries is 4"]),
        (json!({"vectors": [[0, 0], [0, 0], [0, 0]], "k": 2}), &["is 6", "at most 5"]),
        (json!({"id": 0, "select": "all"}), &["40 bytes"]),
    ];
    for (body, words) in cases {
        server.post("/search", body).fails(400, words);
    }
    let cut = server.post("/search", json!({"id": 0, "radius": 9, "include_self": true})).json();
    assert_eq!(cut, json!({"ids": [0, 1], "distances": [0.0, 1.0], "truncated": true}));
    server.post("/get", json!({"ids": [9, 9, 9, 9, 9, 9]})).fails(400, &["ids is 6"]);
    server.post("/search", "{").fails(400, &["not valid"]);
    Reply::read(server.begin("POST /search", &["Content-Length: 201"])).fails(413, &["200 bytes"]);
    let mut chunked = server.begin("POST /search", &["Transfer-Encoding: chunked"]);
    chunked.write_all(format!("100\r\n{}\r\n0\r\n\r\n", " ".repeat(256)).as_bytes()).unwrap();
    Reply::read(chunked).fails(413, &["limit"]);
    server.get("/search", &[]).fails(405, &["method"]);
    server.get("/nothing", &[]).fails(404, &["openapi"]);
    server.await_metric("lshdb_requests_total{path=\"other\",status=\"404\"} 1");
}

#[test]
fn the_description_names_the_real_paths_and_fields() {
    let (_folder, server) = writes::writing("");
    let description = server.get("/openapi.json", &[]).json();
    // The refusal of an unknown path lists the known ones.
    let refusal = server.get("/nothing", &[]).body;
    let paths = description["paths"].as_object().unwrap();
    assert!(
        refusal.trim_end_matches("\"}").split(' ').filter(|word| word.starts_with('/')).eq(paths.keys()),
        "{refusal}"
    );
    for (path, methods) in paths {
        let Some(schema) = methods.pointer("/post/requestBody/content/application~1json/schema/$ref") else {
            assert_eq!(server.get(path, &[]).status, 200, "{path}");
            server.post(path, "{}").fails(405, &["GET"]);
            continue;
        };
        server.get(path, &[]).fails(405, &["POST"]);
        let fields = description.pointer(&schema.as_str().unwrap()[1..]).unwrap()["properties"].as_object().unwrap();
        // The refusal of an unknown field lists the known ones.
        let refusal = server.post(path, json!({"unknown": 0})).body;
        assert!(refusal.split('`').skip(3).step_by(2).eq(fields.keys()), "{refusal}");
    }
}

#[test]
fn without_a_token_it_answers_only_to_the_names_of_loopback() {
    let (folder, server) = serving("");
    for host in ["localhost", "LOCALHOST:80", "127.0.0.1:1", "[::1]:7420"] {
        server.get("/info", &[&format!("Host: {host}")]).json();
    }
    for host in ["shop.example", "localhost.example", "127.0.0.1.example:7420"] {
        server.get("/info", &[&format!("Host: {host}")]).fails(403, &["Host"]);
    }
    // The index is absent, so that nothing would listen even if the refusal failed.
    let refused = folder.command("serve absent.lsh --listen 0.0.0.0:0").env_remove("LSHDB_TOKEN").output();
    Ran::from(refused.unwrap()).fails(2, &["needs a token"]);
}

#[test]
fn with_a_token_all_but_the_probes_need_it() {
    const TOKEN: &str = "made-up-for-this-test";
    let folder = Folder::new();
    build(&folder, "a.lsh", 0.0);
    folder.write("token", format!("{TOKEN}\n"));
    let by_variable = Server::start(folder.serve_command("a.lsh").env("LSHDB_TOKEN", TOKEN));
    for server in [by_variable, folder.serve("a.lsh --token-file token")] {
        for path in ["/info", "/metrics", "/openapi.json", "/search"] {
            server.get(path, &[]).fails(401, &["Bearer"]);
        }
        for wrong in [format!("Bearer {TOKEN}x"), format!("Bearer {}", &TOKEN[..20]), format!("Basic {TOKEN}")] {
            assert_mentions(
                server.get("/info", &[&format!("Authorization: {wrong}")]).head,
                &["401", "www-authenticate"],
            );
        }
        server.get("/info", &[&format!("Authorization: bearer {TOKEN}"), "Host: shop.example"]).json();
        ["/health", "/ready"].into_iter().for_each(|path| drop(server.get(path, &[]).json()));
    }
    Ran::from(folder.serve_command("a.lsh").env("LSHDB_TOKEN", "").output().unwrap()).fails(2, &["16 or more"]);
}

/// An index that opens, and whose damage no search of these tests would meet.
fn damaged(folder: &Folder) -> Vec<u8> {
    let segments = build(folder, "damaged.lsh", 50.0).info().unwrap().segments;
    let mut bytes = folder.read("damaged.lsh");
    bytes[segments.iter().rfind(|segment| segment.name.contains("payloads")).unwrap().offset as usize] ^= 1;
    bytes
}

#[test]
fn a_damaged_index_is_never_ready() {
    let folder = Folder::new();
    folder.write("a.lsh", damaged(&folder));
    let ran = Ran::from(folder.serve_command("a.lsh").output().unwrap());
    ran.fails(3, &["damage"]);
    assert!(!ran.stderr.contains("ready"), "{ran:?}");
}

#[cfg(feature = "remote")]
#[test]
fn it_listens_while_the_index_is_on_its_way_and_can_be_stopped_then() {
    let (folder, silent) = (Folder::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let mut command = folder.serve_command(&format!("http://{}/a.lsh", silent.local_addr().unwrap()));
    let mut server = Server::listening(command.env("LSHDB_CACHE", folder.path("cache")).env("NO_PROXY", "127.0.0.1"));
    let _unanswered = silent.accept().unwrap();
    server.get("/health", &[]).json();
    for reply in [server.get("/ready", &[]), server.get("/info", &[]), server.post("/search", SEARCH)] {
        reply.fails(503, &["being opened"]);
    }
    server.terminate();
    assert_eq!(server.child.wait().unwrap().code(), Some(0));
    Ran::from(folder.serve_command("absent.lsh").output().unwrap()).fails(2, &["absent.lsh"]);
}

#[test]
fn it_follows_a_replaced_file_without_dropping_a_request_and_keeps_a_sound_one() {
    let (folder, mut server) = serving("");
    let nearest = |server: &Server| server.post("/search", SEARCH).json()["distances"].clone();
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                let distances = nearest(&server);
                assert_eq!(distances[0].as_f64().unwrap() + 1.0, distances[1]);
            }
        });
        let replacing = scope.spawn(|| {
            for shift in 1..=5u8 {
                build(&folder, "secret.lsh", shift.into());
                eventually("it moves", || nearest(&server)[0] == f64::from(shift));
            }
        });
        let replaced = replacing.join();
        is_done.store(true, Ordering::Relaxed);
        replaced.unwrap();
    });
    fs::rename(folder.write("new", damaged(&folder)), folder.path("secret.lsh")).unwrap();
    assert_mentions(server.await_log("keeping the old index"), &["secret.lsh", "damage"]);
    server.await_metric("lshdb_stale 1");
    assert!(nearest(&server)[0] == 5.0 && server.get("/ready", &[]).status == 200);
    build(&folder, "secret.lsh", 6.0);
    server.await_metric("lshdb_stale 0");
    assert_eq!(nearest(&server)[0], 6.0);
    server.await_metric("lshdb_refreshes_total 6");
}

#[test]
fn a_file_overwritten_in_place_is_not_served_and_not_named() {
    let (folder, server) = serving("--io pread");
    let sound = folder.read("secret.lsh");
    folder.write("secret.lsh", damaged(&folder));
    for reply in [server.post("/search", SEARCH), server.get("/ready", &[])] {
        reply.fails(503, &["overwritten"]);
        assert!(!reply.body.contains("secret"), "{reply:?}");
    }
    folder.write("secret.lsh", sound);
    eventually("it recovers", || server.post("/search", SEARCH).status == 200);
}

#[test]
fn it_follows_the_commits_of_a_store() {
    let folder = Folder::new();
    let store = Store::create(folder.path("live"), 2, &l2()).unwrap();
    let server = folder.serve("live");
    let shows = |ids: Value| eventually("the commit", || server.post("/search", SEARCH).json()["ids"] == ids);
    shows(json!([]));
    store.append(Data::of(&[[2.0, 0.0], [1.0, 0.0]]).rows()).unwrap();
    shows(json!([1, 0]));
    store.delete(&[Id::Int(1)]).and_then(|_| store.compact(false)).unwrap();
    shows(json!([0]));
}

/// A search whose body has not come yet.
fn pending(server: &Server) -> TcpStream {
    let stream = server.begin("POST /search", &[&format!("Content-Length: {}", SEARCH.len())]);
    server.await_metric("lshdb_requests_in_progress 1");
    stream
}

#[test]
fn it_turns_away_work_past_the_limit_and_finishes_what_it_has_on_sigterm() {
    let (_folder, mut server) = serving("--max-requests 1 --timeout 600");
    let mut stream = pending(&server);
    server.get("/info", &[]).fails(503, &["too many"]);
    server.get("/ready", &[]).json();
    server.terminate();
    server.await_log("stopping");
    stream.write_all(SEARCH.as_bytes()).unwrap();
    assert_eq!(Reply::read(stream).json()["ids"], json!([0, 1]));
    assert_eq!(server.child.wait().unwrap().code(), Some(0));
}

#[test]
fn a_client_that_stalls_is_let_go() {
    let (_folder, server) = serving("--timeout 1");
    let mut silent = TcpStream::connect(&server.address).unwrap();
    silent.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
    Reply::read(server.begin("POST /search", &["Content-Length: 9"])).fails(408, &["slowly"]);
    silent.read_to_end(&mut Vec::new()).unwrap();
    server.await_metric("lshdb_requests_in_progress 0");
}
