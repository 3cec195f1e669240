//! `lshdb build` and `lshdb train`

use std::path::{Path, PathBuf};
use std::time::Instant;

use indicatif::{HumanBytes, HumanCount};
use lshdb::{BuildOptions, Builder, Built, Index, Metric, Result, RowKind, without_secrets};

use crate::cli::output::{note, summary};
use crate::cli::reading::{ReadArguments, first_path};
use crate::cli::recipe::RecipeArguments;
use crate::cli::signals::Interruptible;
use crate::cli::source::{SourceArguments, check_paths, metric_for};
use crate::cli::{Common, key_value, one_of, to_meta};
use lshdb::input::in_file;

/// What the two commands share.
#[derive(clap::Args)]
struct Shared {
    #[command(flatten)]
    source: SourceArguments,
    /// Where to write: a path, or an s3:// or https:// URL
    #[arg(short, long)]
    output: PathBuf,
    #[arg(long, value_parser = one_of(Metric::ALL, Metric::name))]
    #[arg(help = format!(
        "How distance is measured: 1 − cos, Euclidean, −dot, or bits that differ. \
         Vectors need it; texts and sets imply {}",
        lshdb::RowKind::Documents.metrics()
    ))]
    metric: Option<Metric>,
    /// Replace the output if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    reading: ReadArguments,
    #[command(flatten)]
    hashing: RecipeArguments,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// Without --ids, number the rows from here
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with = "ids")]
    first_id: u64,
    /// A note to store with the index; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    meta: Vec<(String, String)>,
    /// Make a store, which takes appends and deletes quickly, in place of a file
    #[arg(long)]
    store: bool,
    /// Use the metric and the hash functions of this file from train, or of any index
    #[arg(long, value_name = "PARAMS")]
    params: Option<PathBuf>,
    #[command(flatten)]
    shared: Shared,
}

#[derive(clap::Args)]
pub struct TrainArguments {
    /// If the input is a sample, the rows that there will be in all
    #[arg(long, value_name = "N")]
    total_rows: Option<usize>,
    #[command(flatten)]
    shared: Shared,
}

impl Shared {
    /// A builder that has taken all of the input, and its metric and dimension. `own` sets the command's own options.
    fn read(
        &self,
        implied: Option<Metric>,
        common: &Common,
        own: impl FnOnce(&mut BuildOptions),
    ) -> Result<(Builder, (Metric, usize))> {
        let asked = self.metric.or(implied);
        let files = self.source.open(self.reading.options(asked.map(RowKind::from)), &self.output)?;
        let metric = metric_for(&files.source, asked)?;
        let dim = files.source.dim().or((metric.row_kind() == RowKind::Documents).then_some(0));
        let dim =
            dim.ok_or_else(|| in_file(first_path(&files.source), "it has no rows, so the dimension is unknown"))?;

        let (mut options, progress) = (BuildOptions::new(metric), Interruptible::install());
        (options.recipe, options.force) = (self.hashing.recipe(metric), self.force);
        (options.threads, options.memory) = (common.threads, common.memory);
        own(&mut options);
        let mut builder = Builder::create(&self.output, dim, &options)?;
        files.read(&progress, |records| builder.add(records.batch()?))?;
        Ok((builder.progress(progress), (metric, dim)))
    }
}

pub fn run(arguments: Arguments, common: &Common) -> Result<()> {
    let (started, Arguments { first_id, meta, store, params, shared }) = (Instant::now(), arguments);
    check_paths(params.iter(), &shared.output)?;
    let (meta, params) = (to_meta(&meta)?, params.map(|path| Index::open(path)?.params()).transpose()?);
    let (builder, rows) = shared.read(params.as_ref().map(|params| params.recipe().metric), common, |options| {
        (options.first_id, options.meta, options.store, options.params) = (first_id, meta, store, params);
    })?;
    summarise(&builder.finish()?, rows, &shared.output, started, common)
}

pub fn train(arguments: TrainArguments, common: &Common) -> Result<()> {
    let (started, TrainArguments { total_rows, shared }) = (Instant::now(), arguments);
    let built = shared.read(None, common, |_| {})?.0.train(total_rows)?;
    let (bytes, seconds) = (HumanBytes(built.bytes), started.elapsed().as_secs_f64());
    note(format_args!(
        "{}: parameters for build --params; {bytes}, trained in {seconds:.1} s",
        without_secrets(&shared.output)
    ));
    summary(&built, common)
}

pub fn summarise(
    built: &Built,
    (metric, dim): (Metric, usize),
    path: &Path,
    started: Instant,
    common: &Common,
) -> Result<()> {
    let Built { rows, zero_rows, stored_as, bytes, digest, .. } = *built;
    let (path, seconds) = (without_secrets(path), started.elapsed().as_secs_f64());
    let (rows, bytes) = (HumanCount(rows as u64), HumanBytes(bytes));
    let what = match &built.shingle {
        Some(shingle) => format!("texts or sets, with shingles of {shingle}"),
        None if metric == Metric::Hamming => format!("bit strings of {} bits", 8 * dim),
        None => format!("rows of {dim} dimensions, stored as {stored_as}"),
    };
    note(format_args!("{path}: {rows} {what}; {bytes}, built in {seconds:.1} s"));
    note(format_args!("digest {digest}"));
    if zero_rows > 0 && built.shingle.is_some() {
        note(format_args!("note: empty rows: {zero_rows}. They are like nothing, so no search returns them"));
    } else if zero_rows > 0 {
        note(format_args!(
            "note: zero rows: {zero_rows}. They have no cosine, so no search returns them; did their embedding fail?"
        ));
    }
    summary(built, common)
}
