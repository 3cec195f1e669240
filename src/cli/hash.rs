//! `lshdb hash`

use std::path::PathBuf;

use lshdb::{Hashes, Index, Result};

use crate::cli::Common;
use crate::cli::output::Output;
use crate::cli::reading::{ReadArguments, placed};

#[derive(clap::Args)]
pub struct Arguments {
    /// The file or store
    index: PathBuf,
    /// A file of vectors, texts or sets, or - for standard input
    input: PathBuf,
    #[command(flatten)]
    reading: ReadArguments,
}

#[derive(serde::Serialize)]
struct Line<'a> {
    row: u64,
    #[serde(flatten)]
    hashes: &'a Hashes,
}

pub fn run(arguments: Arguments, common: &Common) -> Result<()> {
    const ROWS_AT_ONCE: usize = 256;
    let (index, mut output, mut done) = (Index::open(&arguments.index)?, Output::new(common), 0);
    arguments.reading.queries(&arguments.input, &index)?.read(|records, place| {
        for start in (0..records.len()).step_by(ROWS_AT_ONCE) {
            let rows = records.batch()?.content().slice(start..records.len().min(start + ROWS_AT_ONCE));
            let hashed = index.hash(rows).map_err(|error| placed(error, place, start))?;
            for hashes in &hashed {
                if output.is_json {
                    output.json(&Line { row: done, hashes })?;
                } else {
                    output.table(&[">row", "part", "bytes", "values", "measures"], lines(done, hashes))?;
                }
                done += 1;
            }
        }
        Ok(())
    })?;
    output.flush()
}

fn lines(row: u64, hashes: &Hashes) -> impl Iterator<Item = Vec<String>> {
    let keys = hashes.keys.iter().enumerate().map(move |(table, key)| {
        let values: Vec<String> = key.values.iter().map(i64::to_string).collect();
        let measures: Vec<String> = key.measures.iter().map(|measure| format!("{measure:.3}")).collect();
        vec![row.to_string(), format!("key {table}"), hex::encode(&key.bytes), values.join(" "), measures.join(" ")]
    });
    let pieces = hashes.codes.iter().flat_map(|code| code.bytes.chunks(8).zip((0..).step_by(64)));
    keys.chain(
        pieces.map(move |(bytes, bit)| vec![row.to_string(), format!("code from bit {bit}"), hex::encode(bytes)]),
    )
}
