//! `lshdb export` and `lshdb scan`

use std::io::IsTerminal;
use std::path::PathBuf;

use indicatif::{HumanBytes, HumanCount};
use lshdb::{Error, ExportFormat, ExportOptions, Index, Result, Scan, ScanFormat, Select};

use crate::cli::common::selection;
use crate::cli::filter::FilterArguments;
use crate::cli::output::{Output, note, summary};
use crate::cli::signals::Interruptible;
use crate::cli::source::check_paths;
use crate::cli::{Common, one_of};

#[derive(clap::Args)]
struct Chosen {
    /// The file or store
    index: PathBuf,
    #[command(flatten)]
    filter: FilterArguments,
    /// The columns that follow the id: payloads, and vector, bits, text or set for the rows [default: all]
    #[arg(long, value_name = "COLUMNS|all", value_delimiter = ',')]
    select: Vec<String>,
}

impl Chosen {
    fn scan(&self) -> Result<Scan> {
        Index::open(&self.index)?.scan(self.filter.filter()?.as_ref(), &selection(&self.select).unwrap_or(Select::All))
    }
}

#[derive(clap::Args)]
pub struct ScanArguments {
    #[command(flatten)]
    chosen: Chosen,
    /// JSON Lines, or Arrow's IPC stream
    #[arg(long, default_value_t = ScanFormat::Jsonl, value_parser = one_of(ScanFormat::ALL, ScanFormat::name))]
    format: ScanFormat,
}

pub fn scan(ScanArguments { chosen, format }: ScanArguments, common: &Common) -> Result<()> {
    if format == ScanFormat::Arrow && std::io::stdout().is_terminal() {
        return Err(Error::Input("an Arrow stream is not for a terminal; pipe it or redirect it".into()));
    }
    Output::new(common).bytes(chosen.scan()?.stream(format)?)
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    chosen: Chosen,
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
    let Arguments { chosen, output: path, format, force } = arguments;
    check_paths([&chosen.index].into_iter(), &path)?;
    let exported = chosen.scan()?.export(&path, &ExportOptions { format, force }, Interruptible::install())?;
    note(format_args!("{}: {} rows; {}", path.display(), HumanCount(exported.rows as u64), HumanBytes(exported.bytes)));
    exported.notes.iter().for_each(|text| note(format_args!("note: {text}")));
    summary(&exported, common)
}
