//! `lshdb dedup`

mod report;
mod rows;

use std::path::PathBuf;
use std::time::Instant;

use lshdb::table::Payloads;
use lshdb::{DedupOptions, Deduper, Error, Index, Metric, Pair, Result, Shingle, Value, without_secrets};

use self::report::{Labels, Report};
use self::rows::Rows;
use crate::cli::output::note;
use crate::cli::reading::{ReadArguments, check_fit};
use crate::cli::signals::Interruptible;
use crate::cli::source::{check_paths, metric_for};
use crate::cli::{Common, one_of};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("nearness").required(true))]
pub struct Arguments {
    /// Files or folders of texts, sets or vectors, - for standard input, or one index
    #[arg(required = true, value_name = "INPUT_OR_INDEX")]
    inputs: Vec<PathBuf>,
    #[arg(long, value_name = "SIMILARITY", group = "nearness", allow_negative_numbers = true)]
    #[arg(help = format!("Rows are near-duplicates from this {} up", Metric::similarities()))]
    threshold: Option<f64>,
    /// Rows are near-duplicates at this distance or less
    #[arg(long, value_name = "DISTANCE", group = "nearness", allow_negative_numbers = true)]
    radius: Option<f32>,
    /// Needed for files of vectors: cosine or l2; for bit strings, hamming
    #[arg(long, value_parser = one_of(Metric::ALL, Metric::name))]
    metric: Option<Metric>,
    /// For texts: char:N+, char:N or word:N [default: the index's, or char:5+]
    #[arg(long)]
    shingle: Option<Shingle>,
    /// The odds that a pair right at the threshold is found
    #[arg(long, default_value_t = DedupOptions::DEFAULT_RECALL)]
    recall: f64,
    /// List every pair, in place of the dropped rows
    #[arg(long)]
    pairs: bool,
    /// Write the input without its duplicates, in its own format and order; for several files, to a folder
    #[arg(long, value_name = "OUT")]
    keep: Option<PathBuf>,
    /// Of near rows, keep the one with the greatest value in this column [default: the earliest]
    #[arg(long, value_name = "COLUMN", conflicts_with = "against")]
    prefer: Option<String>,
    /// Find the rows that are in this index already, in place of those that are like each other
    #[arg(long, value_name = "INDEX")]
    against: Option<PathBuf>,
    /// An id for each row: text with one a line, or a .npy array
    #[arg(long, value_name = "FILE", conflicts_with = "id_column")]
    ids: Option<PathBuf>,
    /// Seeds every random choice
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Replace the output of --keep if it exists
    #[arg(long, requires = "keep")]
    force: bool,
    #[command(flatten)]
    reading: ReadArguments,
}

impl Arguments {
    fn options(&self, rows: &Rows, against: Option<&Index>, common: &Common) -> Result<DedupOptions> {
        let recipe = against.or(rows.index()).map(Index::recipe);
        let asked = self.metric.or(recipe.map(|recipe| recipe.metric));
        let metric = match rows {
            Rows::Files(files) => metric_for(&files.source, asked)?,
            Rows::Index(index, _) => asked.unwrap_or(index.metric()),
        };
        let radius = self.threshold.map_or(Ok(self.radius.unwrap_or_default()), |least| metric.radius_for(least))?;
        if self.shingle.is_some() && metric.row_kind() != lshdb::RowKind::Documents {
            return Err(Error::Input("--shingle is for texts, and the rows are vectors".into()));
        }
        let (mut options, own) = (DedupOptions::new(metric, radius), recipe.and_then(|recipe| recipe.shingle));
        (options.recall, options.seed, options.threads) = (self.recall, self.seed, common.threads);
        options.memory = common.memory;
        options.shingle = self.shingle.or(own).unwrap_or_default();
        if let Some(index) =
            against.filter(|index| (index.metric(), own.unwrap_or_default()) != (metric, options.shingle))
        {
            let how = own.map_or(index.metric().to_string(), |shingle| format!("shingles of {shingle}"));
            return Err(Error::Input(format!(
                "{} compares rows by {how}, so --against must too",
                index.path().display()
            )));
        }
        Ok(options)
    }
}

pub fn run(arguments: Arguments, common: &Common) -> Result<()> {
    let started = Instant::now();
    if let Some(output) = &arguments.keep {
        check_paths(arguments.inputs.iter().chain(&arguments.ids).chain(&arguments.against), output)?;
    }
    let against = arguments.against.as_ref().map(Index::open).transpose()?;
    let mut reading =
        arguments.reading.options(arguments.metric.or(against.as_ref().map(Index::metric)).map(Into::into));
    reading.columns.payloads = arguments.prefer.clone().map_or(Payloads::None, |name| Payloads::Named(vec![name]));
    let rows = Rows::open(&arguments.inputs, arguments.ids.as_deref(), reading)?;
    let options = arguments.options(&rows, against.as_ref(), common)?;
    if let (Rows::Files(files), Some(index)) = (&rows, &against) {
        check_fit(&files.source, index)?;
    }
    let progress = Interruptible::install();
    let keeper = arguments.keep.as_ref().map(|path| rows.keeper(path, arguments.force, common)).transpose()?;

    let mut report = Report::new(&options, arguments.pairs, common);
    // What is kept is written before any result, so that a reader who stops early, as `head` does, cannot prevent it.
    // The bar ends with this, and leaves the terminal to the results.
    let keep = |counts: &[usize], kept: &[bool], progress| {
        keeper.map_or(Ok(()), |keeper| keeper.write(counts, kept, &progress))
    };
    match &against {
        Some(index) => among_others(&rows, index, &options, &mut report, progress, keep)?,
        None => among_themselves(&rows, &options, &mut report, progress, keep)?,
    }
    report.finish(started)?;
    if let Some(path) = &arguments.keep {
        note(format_args!("the rows that are kept are in {}", without_secrets(path)));
    }
    Ok(())
}

fn among_themselves(
    rows: &Rows,
    options: &DedupOptions,
    report: &mut Report,
    progress: Interruptible,
    keep: impl FnOnce(&[usize], &[bool], Interruptible) -> Result<()>,
) -> Result<()> {
    // Without rows there may be no dimension, and any will do.
    let dim = rows.dim().unwrap_or(*options.metric.row_kind().dims().start());
    let (mut deduper, mut labels, mut values) = (Deduper::new(dim, options)?, Labels::new(options), None::<Vec<Value>>);
    let counts = rows.read(&progress, |mut records| {
        deduper.add(records.batch()?.content())?;
        records.payloads.pop().into_iter().for_each(|column| values.get_or_insert_default().extend(column.values));
        labels.add(&records)
    })?;
    let found = deduper.progress(progress.clone()).finish(values.map(Value::ranks).as_deref())?;
    let mut kept = vec![true; found.rows()];
    found.dropped().for_each(|pair| kept[pair.b] = false);
    found.check()?;
    keep(&counts, &kept, progress)?;

    report.count(labels, found.dropped().len(), found.empty_rows())?;
    let mut leader = None;
    report.groups = Some(found.dropped().filter(|pair| leader.replace(pair.a) != Some(pair.a)).count());
    let are_pairs = report.are_pairs;
    let mut write =
        |Pair { a, b, distance, .. }| Interruptible::check_quietly().and_then(|()| report.within(a, b, distance));
    if are_pairs {
        found.pairs(write)
    } else {
        found.dropped().try_for_each(|pair| found.check().and_then(|()| write(pair)))
    }
}

fn among_others(
    rows: &Rows,
    index: &Index,
    options: &DedupOptions,
    report: &mut Report,
    progress: Interruptible,
    keep: impl FnOnce(&[usize], &[bool], Interruptible) -> Result<()>,
) -> Result<()> {
    const ROWS_AT_ONCE: usize = 4096;
    let (mut labels, mut kept, mut empty, mut matches) = (Labels::new(options), Vec::new(), Vec::new(), Vec::new());
    let counts = rows.read(&progress, |records| {
        let first = kept.len();
        kept.resize(first + records.len(), true);
        for start in (0..records.len()).step_by(ROWS_AT_ONCE) {
            let piece = records.batch()?.content().slice(start..records.len().min(start + ROWS_AT_ONCE));
            let found = index.matches(piece, first + start, options, report.are_pairs)?;
            found.rows.iter().for_each(|one| kept[one.row] = false);
            matches.extend(found.rows);
            empty.extend(found.empty_rows);
            Interruptible::check_quietly()?;
        }
        labels.add(&records)
    })?;
    keep(&counts, &kept, progress)?;
    report.count(labels, kept.iter().filter(|&&is_kept| !is_kept).count(), empty.into_iter())?;
    matches.into_iter().try_for_each(|one| report.across(index, &one.id, one.row, one.distance))
}
