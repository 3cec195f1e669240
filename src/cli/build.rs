//! `lshdb build`

use std::path::{Path, PathBuf};
use std::time::Instant;

use indicatif::{HumanBytes, HumanCount};
use lshdb::{BuildOptions, Builder, Built, Metric, Result};

use crate::output::{Output, note};
use crate::reading::{ReadArguments, first_path};
use crate::recipe::RecipeArguments;
use crate::signals::Interruptible;
use crate::source::{SourceArguments, metric_for};
use crate::{Common, key_value, one_of, to_meta};
use lshdb::input::in_file;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: SourceArguments,
    /// The index to write
    #[arg(short, long, value_name = "INDEX")]
    output: PathBuf,
    /// How distance is measured: 1 − cos, Euclidean, or −dot. Vectors need it; texts and sets imply jaccard
    #[arg(long, value_parser = one_of(Metric::ALL, Metric::name))]
    metric: Option<Metric>,
    /// Without --ids, number the rows from here
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with = "ids")]
    first_id: u64,
    /// A note to store with the index; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    meta: Vec<(String, String)>,
    /// Make a store, which takes appends and deletes quickly, in place of a file
    #[arg(long)]
    store: bool,
    /// Replace the output if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    reading: ReadArguments,
    #[command(flatten)]
    hashing: RecipeArguments,
}

impl Arguments {
    fn options(&self, metric: Metric, common: &Common) -> Result<BuildOptions> {
        let mut options = BuildOptions::new(metric);
        options.recipe = self.hashing.recipe(metric);
        (options.first_id, options.force, options.threads) = (self.first_id, self.force, common.threads);
        options.store = self.store;
        options.meta = to_meta(&self.meta)?;
        Ok(options)
    }
}

pub fn run(arguments: Arguments, common: &Common) -> Result<()> {
    let started = Instant::now();
    let files = arguments.source.for_build(&arguments.reading, &arguments.output, arguments.metric)?;
    let metric = metric_for(&files.source, arguments.metric)?;
    let dim = files.source.dim().or((metric == Metric::Jaccard).then_some(0));
    let dim = dim.ok_or_else(|| in_file(first_path(&files.source), "it has no rows, so the dimension is unknown"))?;
    let progress = Interruptible::install();
    let mut builder = Builder::create(&arguments.output, dim, &arguments.options(metric, common)?)?;
    files.read(&progress, |records| builder.add(records.batch()?))?;
    summarise(&builder.progress(progress).finish()?, dim, &arguments.output, started, common)
}

pub fn summarise(built: &Built, dim: usize, path: &Path, started: Instant, common: &Common) -> Result<()> {
    let Built { rows, zero_rows, stored_as, bytes, digest, .. } = *built;
    let (path, seconds) = (path.display(), started.elapsed().as_secs_f64());
    let (rows, bytes) = (HumanCount(rows as u64), HumanBytes(bytes));
    let what =
        if dim == 0 { "texts or sets".to_owned() } else { format!("rows of {dim} dimensions, stored as {stored_as}") };
    note(format_args!("{path}: {rows} {what}; {bytes}, built in {seconds:.1} s"));
    note(format_args!("digest {digest}"));
    if zero_rows > 0 && dim == 0 {
        note(format_args!("note: empty rows: {zero_rows}. They are like nothing, so no search returns them"));
    } else if zero_rows > 0 {
        note(format_args!(
            "note: zero rows: {zero_rows}. They have no cosine, so no search returns them; did their embedding fail?"
        ));
    }
    Output::new(common).summary(built, common)
}
