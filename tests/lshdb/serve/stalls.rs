//! No client can stall the service, or make it hold more than its limits.

use std::io::{Read, Write};
use std::net::TcpStream;

use lshdb::{Batch, Column, Document};
use serde_json::{Value, json};

use super::{SEARCH, serving};
use crate::support::server::{Reply, Server, eventually};
use crate::support::texts::minhash;
use crate::support::{Data, Folder, l2};

/// More than the system buffers for a socket.
const LARGE: usize = 12 << 20;

/// The payloads of all its twelve rows are `LARGE`.
fn serving_large_rows(arguments: &str) -> (Folder, Server) {
    let (folder, columns) = (Folder::new(), [Column::new("text", vec!["x".repeat(LARGE / 12); 12])]);
    folder.index_of("a.lsh", Batch::from(Data::gaussian(12, 2, 1).rows()).payloads(&columns), &l2());
    let server = folder.serve(&format!("a.lsh {arguments}"));
    (folder, server)
}

/// What is left of an answer, whether the connection ends or breaks.
fn bytes_left(mut stream: TcpStream) -> usize {
    let mut bytes = Vec::new();
    let _ = stream.read_to_end(&mut bytes);
    bytes.len()
}

#[test]
fn answers_that_nobody_reads_stay_within_the_limit_and_make_way_for_others() {
    let (_folder, server) = serving_large_rows(&format!("--max-buffered {} --timeout 10", LARGE * 3 / 2));
    let all = json!({"ids": Vec::from_iter(0..12)});
    let first = server.send("/get", &[], &all);
    eventually("it is held", || server.metric("lshdb_buffered_bytes") > LARGE);
    let second = server.send("/get", &[], &all);
    server.post("/search", SEARCH).json();
    eventually("it makes way", || {
        assert!(server.metric("lshdb_buffered_bytes") <= LARGE * 3 / 2);
        server.metric("lshdb_clients_cut_total") > 0
    });
    assert!(Reply::read(second).body.len() > LARGE && bytes_left(first) < LARGE);
    server.await_metric("lshdb_buffered_bytes 0");
}

#[test]
fn an_answer_or_a_stream_that_nobody_reads_is_cut_at_the_timeout() {
    let (_folder, server) = serving_large_rows("--timeout 1");
    let unread = [server.send("/get", &[], json!({"ids": Vec::from_iter(0..12)})), server.send("/scan", &[], "{}")];
    for metric in ["lshdb_clients_cut_total 2", "lshdb_buffered_bytes 0", "lshdb_streams 0"] {
        server.await_metric(metric);
    }
    assert!(unread.into_iter().all(|stream| bytes_left(stream) < LARGE));
}

#[test]
fn idle_connections_make_way_for_new_ones() {
    let (_folder, server) = serving("--max-connections 20 --timeout 600");
    let mut idle: Vec<_> = (0..50).map(|_| TcpStream::connect(&server.address).unwrap()).collect();
    server.post("/search", SEARCH).json();
    assert!(server.metric("lshdb_connections") <= 20 && server.metric("lshdb_clients_cut_total") >= 30);
    assert_eq!(bytes_left(idle.remove(0)), 0);
}

#[test]
fn a_body_that_does_not_come_gives_up_its_place_to_another_request() {
    let (_folder, server) = serving("--max-requests 1 --timeout 10");
    let mut slow = server.begin("POST /search", &["Content-Length: 99"]);
    slow.write_all(b"{").unwrap();
    server.await_metric("lshdb_requests_in_progress 1");
    eventually("it makes way", || server.post("/search", SEARCH).status == 200);
    // At the timeout it would have been answered.
    assert_eq!(bytes_left(slow), 0);
}

/// Texts on one thread, and a search of them that would take many minutes.
fn serving_texts(arguments: &str) -> (Folder, Server, Value) {
    let text = |row: usize| Document::Text((0..300).map(|word| format!("{} ", (row * 300 + word) * 7919)).collect());
    let folder = Folder::new();
    folder.index_of("a.lsh", &Vec::from_iter((0..200).map(text))[..], &minhash());
    let server = folder.serve(&format!("a.lsh --threads 1 --max-queries 999999 --max-results 999999 {arguments}"));
    // An explanation needs a pass over the rows for each query.
    (folder, server, json!({"texts": vec!["a b"; 200_000], "k": 1, "exact": true, "explain": true}))
}

#[test]
fn long_searches_hold_up_no_short_one_and_stop_when_their_clients_go() {
    let (_folder, server, endless) = serving_texts("--max-time 600");
    let long = [(); 2].map(|()| server.send("/search", &[], &endless));
    server.await_metric("lshdb_requests_in_progress 2");
    assert_eq!(server.post("/count", "{}").json()["count"], 200);
    assert_eq!(server.metric("lshdb_requests_in_progress"), 2);
    drop(long);
    server.await_metric("lshdb_requests_in_progress 0");
    // These need the two threads that the long ones had.
    assert_eq!(server.post("/count", json!({"among": vec![7; 50_000]})).json()["count"], 1);
    assert!(server.post("/scan", json!({"among": [7], "select": [], "format": "jsonl"})).body.contains("{\"id\":7}"));
}

#[test]
fn a_search_is_stopped_at_the_time_limit() {
    let (_folder, server, endless) = serving_texts("--max-time 1");
    server.post("/search", endless).fails(504, &["1 seconds"]);
    server.await_metric("lshdb_requests_in_progress 0");
}

#[test]
fn searches_that_wait_together_are_a_batch_in_which_each_gets_its_own_answer() {
    let (folder, data) = (Folder::new(), Data::gaussian(1000, 64, 1));
    folder.index("a.lsh", &data, &l2());
    let server = folder.serve("a.lsh --threads 1");
    let request = |row: usize| match row % 10 {
        0 => json!({"vector": [1], "k": 3}),
        1 => json!({"vector": data.row(row), "k": 2}),
        _ => json!({"vector": data.row(row), "k": 3}),
    };
    let requests: Vec<String> = (0..60).map(|row| request(row).to_string()).collect();
    let alone: Vec<String> = requests.iter().map(|request| server.post("/search", request).body).collect();
    assert!(alone[0].contains("dimensions") && alone[2].starts_with("{\"ids\":[2,"));
    eventually("some meet", || {
        let sent: Vec<_> = requests.iter().map(|request| server.send("/search", &[], request)).collect();
        assert!(sent.into_iter().map(|stream| Reply::read(stream).body).eq(alone.iter().cloned()));
        server.metric("lshdb_batches_total") < server.metric("lshdb_queries_total")
    });
}
