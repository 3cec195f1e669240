//! `lshdb build`

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use indicatif::{HumanBytes, HumanCount};
use lshdb::input::{VectorFile, in_file, read_ids};
use lshdb::{BuildOptions, Builder, Built, Error, Id, Metric, Progress, ProgressBars, Result, Stage};
use same_file::Handle;

use crate::output::{Output, note};
use crate::recipe::RecipeArguments;
use crate::{Common, key_value, one_of, to_meta};

#[derive(clap::Args)]
pub struct Arguments {
    /// .npy files of shape (rows, dimensions), or - for standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The index file to write
    #[arg(short, long, value_name = "INDEX")]
    output: PathBuf,
    /// How distance is measured: 1 − cos, Euclidean, or −dot
    #[arg(long, value_parser = one_of(Metric::ALL, Metric::name))]
    metric: Metric,
    /// An id for each row: text with one a line, or a .npy array of integers or strings
    #[arg(long, value_name = "FILE")]
    ids: Option<PathBuf>,
    /// Without --ids, number the rows from here
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with = "ids")]
    first_id: u64,
    /// A note to store with the index; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    meta: Vec<(String, String)>,
    /// Replace the output if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    hashing: RecipeArguments,
}

impl Arguments {
    fn options(&self, common: &Common) -> Result<BuildOptions> {
        let mut options = BuildOptions::new(self.metric);
        options.recipe = self.hashing.recipe(self.metric);
        (options.first_id, options.force, options.threads) = (self.first_id, self.force, common.threads);
        options.meta = to_meta(&self.meta)?;
        Ok(options)
    }
}

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Stops at the next report after a signal, so that the unfinished file is removed on the way out.
#[derive(Clone)]
struct Interruptible(ProgressBars);

impl Interruptible {
    fn install() -> Self {
        // A second signal does not wait. If no handler can be set, the next build removes what is left.
        let _ = ctrlc::set_handler(|| {
            if INTERRUPTED.swap(true, Ordering::Relaxed) {
                std::process::exit(1);
            }
        });
        Interruptible(ProgressBars::default())
    }
}

impl Progress for Interruptible {
    fn report(&self, stage: Stage, done: u64, total: u64) -> ControlFlow<()> {
        if INTERRUPTED.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { self.0.report(stage, done, total) }
    }
}

/// An input whose header has been read.
struct Input<'a> {
    path: &'a Path,
    rows: u64,
    dim: usize,
    /// A pipe cannot be opened twice. Files are closed until their turn, as there may be thousands.
    pipe: Option<VectorFile>,
}

fn is_dash(path: &Path) -> bool {
    path == Path::new("-")
}

fn check_paths<'a>(mut inputs: impl Iterator<Item = &'a PathBuf> + Clone, output: &Path) -> Result<()> {
    if is_dash(output) {
        return Err(Error::Input("an index cannot go to standard output; name a file to write".to_owned()));
    }
    if inputs.clone().filter(|path| is_dash(path)).count() > 1 {
        return Err(Error::Input("standard input (-) can be read only once".to_owned()));
    }
    // Opening a named pipe would wait for its writer.
    let file_at = |path: &Path| path.is_file().then(|| Handle::from_path(path).ok()).flatten();
    let Some(output) = file_at(output) else { return Ok(()) };
    let source = |path: &Path| if is_dash(path) { Handle::stdin().ok() } else { file_at(path) };
    match inputs.find(|path| source(path).is_some_and(|input| input == output)) {
        Some(path) => Err(in_file(path, "an input cannot also be the output")),
        None => Ok(()),
    }
}

/// Finds what is wrong with any input's header before the long work starts.
fn survey(arguments: &Arguments) -> Result<Vec<Input<'_>>> {
    check_paths(arguments.inputs.iter().chain(&arguments.ids), &arguments.output)?;
    let mut inputs: Vec<Input> = Vec::new();
    for path in &arguments.inputs {
        let file = VectorFile::open(path)?;
        let (rows, dim) = (file.rows(), file.dim());
        if file.is_flat() {
            return Err(in_file(
                path,
                format!("expected an array of shape (rows, dimensions), found ({dim},); reshape it"),
            ));
        }
        if let Some(first) = inputs.first().filter(|first| first.dim != dim) {
            return Err(in_file(
                path,
                format!("its rows have {dim} dimensions, but those of {} have {}", first.path.display(), first.dim),
            ));
        }
        inputs.push(Input { path, rows, dim, pipe: (is_dash(path) || !path.is_file()).then_some(file) });
    }
    Ok(inputs)
}

fn ids_for(path: &Path, rows: u64) -> Result<Vec<Id>> {
    let ids = read_ids(path)?;
    let hint = match ids.first() {
        _ if ids.len() as u64 == rows => return Ok(ids),
        Some(first) if ids.len() as u64 == rows + 1 => format!("; if {:?} is a heading, remove it", first.to_string()),
        _ => String::new(),
    };
    Err(in_file(path, format!("it has {} ids, but the input has {rows} rows{hint}", ids.len())))
}

/// Among strings that are mostly integers, the first that is not: often a missing value.
fn odd_one_out(ids: &[Id]) -> Option<&str> {
    let mut others = ids.iter().filter_map(Id::as_text).filter(|text| Id::parse_int(text).is_none());
    others.next().filter(|_| others.count() < ids.len() / 2)
}

pub fn run(arguments: Arguments, common: &Common) -> Result<()> {
    let started = Instant::now();
    let inputs = survey(&arguments)?;
    let (total, dim) = (inputs.iter().map(|input| input.rows).sum(), inputs.first().map_or(0, |input| input.dim));
    let ids = arguments.ids.as_deref().map(|path| ids_for(path, total)).transpose()?;
    if let Some(odd) = ids.as_deref().and_then(odd_one_out) {
        note(format_args!("note: the ids are stored as strings, because {odd:?} is not a plain integer"));
    }

    let progress = Interruptible::install();
    let mut builder = Builder::create(&arguments.output, dim, &arguments.options(common)?)?;
    let (mut done, mut rounded) = (0, false);
    for input in inputs {
        let mut file = input.pipe.map_or_else(|| VectorFile::open(input.path), Ok)?;
        while let Some(rows) = file.next_batch()? {
            match &ids {
                Some(ids) => builder.add_with_ids(rows, ids.get(done..done + rows.len()).unwrap_or_default())?,
                None => builder.add(rows)?,
            }
            done += rows.len();
            if progress.report(Stage::Reading, done as u64, total).is_break() {
                return Err(Error::Interrupted);
            }
        }
        rounded |= file.rounded();
    }
    let built = builder.progress(progress).finish()?;

    let Built { rows, zero_rows, stored_as, bytes, digest, .. } = built;
    let (path, seconds) = (arguments.output.display(), started.elapsed().as_secs_f64());
    let (rows, bytes) = (HumanCount(rows as u64), HumanBytes(bytes));
    note(format_args!(
        "{path}: {rows} rows of {dim} dimensions, stored as {stored_as}; {bytes}, built in {seconds:.1} s"
    ));
    note(format_args!("digest {digest}"));
    if rounded {
        note("note: some values were rounded to float32");
    }
    if zero_rows > 0 {
        note(format_args!(
            "note: zero rows: {zero_rows}. They have no cosine, so no search returns them; did their embedding fail?"
        ));
    }
    let mut output = Output::new(common);
    if common.json {
        output.json(&built)?;
    }
    output.flush()
}
