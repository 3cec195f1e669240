//! A writer that is killed again and again, beside readers in other processes.

use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use lshdb::{Batch, Id, Index, Query, Rows, Store};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{content, files, ids, parts};
use crate::support::{Folder, l2};

const DIM: usize = 48;
/// More than a part holds untrained.
const WINDOW: u64 = 10_000;
/// The row that says which commit was the last.
const COUNTER: Id = Id::Int(0);
const ROLE: &str = "LSHDB_TEST_ROLE";

/// The other rows, after so many commits. Every fourth commit is large.
fn live(commits: u64) -> Range<u64> {
    let end = 1 + 3 * commits + commits / 4 * 1200;
    end.saturating_sub(WINDOW).max(1)..end
}

fn values(rows: Range<u64>) -> Vec<f32> {
    let cells = rows.start * DIM as u64..rows.end * DIM as u64;
    cells.map(|cell| ((cell * cell).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as f32).collect()
}

fn commits_in(index: &Index) -> u64 {
    index.get(&COUNTER).unwrap().map_or(0, |row| row[0] as u64)
}

/// The snapshot must be exactly what its last commit left.
fn check_whole(index: &Index) -> u64 {
    let commits = commits_in(index);
    let (mut all_ids, mut all_values) = (ids(live(commits)), values(live(commits)));
    if commits > 0 {
        all_ids.push(COUNTER);
        all_values.extend([commits as f32; DIM]);
        for row in [live(commits).start, live(commits).end - 1] {
            let found = index.search(&values(row..row + 1), &Query::nearest(5)).unwrap();
            assert!(found.ids[0] == Id::Int(row) && found.ids.iter().all(|id| all_ids.contains(id)), "{found:?}");
        }
    }
    assert!(content(index).unwrap() == (all_ids, all_values), "commit {commits} is not whole");
    commits
}

fn write_until_killed(path: &Path) {
    let store = Store::open(path).unwrap().threads(1);
    for commit in commits_in(&store.index().unwrap()) + 1.. {
        let (before, after, mut transaction) = (live(commit - 1), live(commit), store.transaction());
        transaction.append(Rows::new(&values(before.end..after.end), DIM).unwrap()).unwrap();
        transaction.delete(&ids(before.start..after.start));
        transaction.upsert(Batch::from(Rows::new(&[commit as f32; DIM], DIM).unwrap()).ids(&[COUNTER])).unwrap();
        store.commit(transaction).unwrap();
        // This fails if the test has gone, so no writer outlives it.
        println!("\ncommit {commit}");
        match commit % 40 {
            0 => store.compact(false).unwrap(),
            20 => store.settle().unwrap(),
            _ => {}
        }
    }
}

fn read_until_input_ends(path: &Path) {
    let input = std::thread::spawn(|| std::io::stdin().read_to_end(&mut Vec::new()));
    let (mut index, mut last) = (Index::open(path).unwrap(), 0);
    while !input.is_finished() {
        if index.refresh().unwrap() {
            let commits = check_whole(&index);
            assert!(commits >= last, "went back from commit {last} to {commits}");
            println!("\ncommit {commits}");
            last = commits;
        }
        std::thread::sleep(Duration::from_millis(15));
    }
}

/// Runs this test again, in a process with a role. Returns it with the commits that it reports.
fn start(role: &str, folder: &Folder) -> (Child, impl Iterator<Item = u64> + use<>) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["store::kills::", "--nocapture"]).env(ROLE, role).current_dir(folder.root());
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    (child, lines.filter_map(|line| line.unwrap().strip_prefix("commit ")?.parse().ok()))
}

#[test]
fn a_writer_killed_200_times_loses_no_commit_and_its_readers_see_only_whole_ones() {
    match std::env::var(ROLE).as_deref() {
        Ok("writer") => return write_until_killed("live".as_ref()),
        Ok(_) => return read_until_input_ends("live".as_ref()),
        Err(_) => {}
    }
    let (folder, mut rng) = (Folder::new(), ChaCha8Rng::seed_from_u64(1));
    let path = folder.path("live");
    let mut options = l2();
    options.first_id = live(0).end;
    drop(Store::create(&path, DIM, &options).unwrap());
    let readers = [start("reader", &folder), start("reader", &folder)];
    let mut commits = 0;
    for _ in 0..200 {
        let (mut writer, mut acknowledged) = start("writer", &folder);
        let awaited = acknowledged.by_ref().take(rng.random_range(0..4)).last();
        std::thread::sleep(Duration::from_micros(rng.random_range(0..8000)));
        assert_eq!(writer.try_wait().unwrap(), None, "the writer failed");
        writer.kill().unwrap();
        writer.wait().unwrap();
        let promised = acknowledged.last().or(awaited).unwrap_or(commits);
        commits = check_whole(&Index::open(&path).unwrap());
        assert!((promised..=promised + 1).contains(&commits), "{promised} were acknowledged, and {commits} are there");
    }
    for (mut reader, seen) in readers {
        drop(reader.stdin.take());
        assert!(seen.count() >= 10 && reader.wait().unwrap().success());
    }
    Store::open(&path).unwrap().close().unwrap();
    assert_eq!(files(&path).len(), 1 + parts(&path).len(), "{:?}", files(&path).keys());
    assert!(commits > 200 && check_whole(&Index::open(&path).unwrap()) == commits);
}
