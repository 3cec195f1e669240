//! Short lives of an index, which between them take every path that writes.

use std::ops::Range;

use super::driver::{Driver, Op};
use super::image::Image;
use super::model::{Change, Row};
use crate::store::policy::Lane::{Heavy, Light};
use crate::{BuildOptions, Id, Metric};

pub struct Script {
    pub options: BuildOptions,
    pub ops: Vec<Op>,
    /// Whether its operations take other steps if the writer is opened again between them.
    pub needs_one_writer: bool,
}

fn rows(seeds: Range<u64>) -> Vec<Row> {
    seeds.map(Row::new).collect()
}

fn ids(numbers: &[u64]) -> Vec<Id> {
    numbers.iter().copied().map(Id::Int).collect()
}

pub fn append(seeds: Range<u64>) -> Op {
    Op::Commit(vec![Change::Append(rows(seeds), None)])
}

pub fn delete(numbers: &[u64]) -> Op {
    Op::Commit(vec![Change::Delete(ids(numbers))])
}

fn mixed() -> Op {
    let upsert = Change::Upsert(rows(50..53), ids(&[2, 7, 90]));
    Op::Commit(vec![Change::Delete(ids(&[3])), upsert, Change::Append(rows(53..54), None)])
}

impl Script {
    pub fn new(is_store: bool, ops: impl Into<Vec<Op>>) -> Self {
        let options = BuildOptions { store: is_store, ..BuildOptions::new(Metric::L2) };
        Script { options, ops: ops.into(), needs_one_writer: false }
    }

    /// Appends that are small and direct, a seal and a merge with writes in their middle, and compaction.
    pub fn store() -> Self {
        let sealed = [Op::Create, append(0..5), Op::BeginMerge(Light), delete(&[1]), Op::EndMerge(Light)];
        let merged = [append(5..35), Op::BeginMerge(Heavy), mixed(), Op::EndMerge(Heavy)];
        Script::new(true, [&sealed[..], &merged, &[Op::Compact, delete(&[4]), Op::Close]].concat())
    }

    /// A journal is started, grows, begins again after a seal, and is ended by compacting and then by closing.
    pub fn journal() -> Self {
        let started = [Op::Create, append(0..2), append(2..4), append(4..8), delete(&[1])];
        let sealed = [Op::BeginMerge(Light), delete(&[5]), Op::EndMerge(Light), mixed()];
        let ended = [Op::Compact, append(8..9), delete(&[0]), Op::Close];
        Script { needs_one_writer: true, ..Script::new(true, [&started[..], &sealed, &ended].concat()) }
    }

    /// A store is built, and then another over it.
    pub fn store_builds() -> Self {
        Script::new(true, [Op::Build(rows(0..6)), Op::Build(rows(6..9)), Op::Open])
    }

    pub fn file() -> Self {
        Script::new(
            false,
            [Op::Build(rows(0..6)), Op::Build(rows(6..16)), Op::Open, append(16..19), mixed(), delete(&[4])],
        )
    }

    pub fn driver(&self) -> Driver {
        Driver::new(Image::default(), &self.options, None)
    }
}

/// Runs an operation that must succeed, and must have something to do.
pub fn run_soundly(driver: &mut Driver, op: &Op) {
    driver.run(op).unwrap();
    assert!(!matches!(op, Op::BeginMerge(_)) || !driver.merges.is_empty(), "no merge is due");
}
