//! `lshdb hash`

use std::path::PathBuf;

use lshdb::input::{VectorFile, in_file};
use lshdb::{Error, Hashes, Index, Result, Rows};

use crate::Common;
use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    /// The file or store
    index: PathBuf,
    /// A .npy file of one vector or many, or - for standard input
    input: PathBuf,
}

#[derive(serde::Serialize)]
struct Line<'a> {
    row: u64,
    #[serde(flatten)]
    hashes: &'a Hashes,
}

pub fn run(arguments: Arguments, common: &Common) -> Result<()> {
    const ROWS_AT_ONCE: usize = 256;
    let (index, mut file) = (Index::open(&arguments.index)?, VectorFile::open(&arguments.input)?);
    let (mut output, mut done) = (Output::new(common), 0);
    while let Some(rows) = file.next_batch()? {
        for values in rows.values().chunks(ROWS_AT_ONCE * rows.dim()) {
            let hashed = index.hash(Rows::new(values, rows.dim())?).map_err(|error| match error {
                Error::ZeroQuery { row } => in_file(&arguments.input, Error::ZeroQuery { row: done + row }),
                Error::Dimension { .. } => in_file(&arguments.input, error),
                _ => error,
            })?;
            for hashes in &hashed {
                if output.is_json {
                    output.json(&Line { row: done, hashes })?;
                } else {
                    output.table(&[">row", "part", "bytes", "values", "measures"], lines(done, hashes))?;
                }
                done += 1;
            }
        }
    }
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
