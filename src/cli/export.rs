//! `lshdb export`

use std::path::PathBuf;

use indicatif::{HumanBytes, HumanCount};
use lshdb::{ExportFormat, ExportOptions, Index, Result};

use crate::cli::output::{note, summary};
use crate::cli::signals::Interruptible;
use crate::cli::source::check_paths;
use crate::cli::{Common, one_of};

#[derive(clap::Args)]
pub struct Arguments {
    /// The file or store
    index: PathBuf,
    /// A .parquet, .jsonl or .npy file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The output's format [default: from its name]
    #[arg(long, value_parser = one_of(ExportFormat::ALL, ExportFormat::name))]
    format: Option<ExportFormat>,
    /// Replace the output if it exists
    #[arg(long)]
    force: bool,
}

pub fn run(arguments: Arguments, common: &Common) -> Result<()> {
    let Arguments { index, output: path, format, force } = arguments;
    check_paths([&index].into_iter(), &path)?;
    let exported = Index::open(&index)?.export(&path, &ExportOptions { format, force }, Interruptible::install())?;
    note(format_args!("{}: {} rows; {}", path.display(), HumanCount(exported.rows as u64), HumanBytes(exported.bytes)));
    exported.notes.iter().for_each(|text| note(format_args!("note: {text}")));
    summary(&exported, common)
}
