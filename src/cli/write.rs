//! `lshdb append`, `update`, `delete`, `compact`, `upgrade`, `pack`, `unpack` and `merge`

use std::path::{Path, PathBuf};
use std::time::Instant;

use indicatif::HumanCount;
use lshdb::input::read_ids_as;
use lshdb::table::IdType;
use lshdb::{Committed, Error, Filter, Id, Index, Result, SaveOptions, Store, Transaction};

use crate::cli::Common;
use crate::cli::build::summarise;
use crate::cli::filter::FilterArguments;
use crate::cli::output::{note, summary};
use crate::cli::reading::ReadArguments;
use crate::cli::signals::Interruptible;
use crate::cli::source::{SourceArguments, check_paths};
use crate::cli::waiting::Waiting;

const DELETE_FIRST: &str = "First delete the rows that meet this SQL condition, in the same commit";

#[derive(clap::Args)]
#[command(mut_arg("condition", |condition| condition.long("delete-where").help(DELETE_FIRST)))]
pub struct AppendArguments {
    /// The store or file
    index: PathBuf,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    source: SourceArguments,
    /// Replace the rows whose ids the index has already
    #[arg(long)]
    upsert: bool,
    #[command(flatten)]
    filter: FilterArguments,
    #[command(flatten)]
    reading: ReadArguments,
}

#[derive(clap::Args)]
#[command(
    mut_arg("inputs", |inputs| inputs.help("Tables of ids and their new values, or - for standard input")),
    mut_arg("payload", |payload| payload.help("The columns to set, or all [default: those that the index has]")),
    mut_arg("vector_column", |column| column.hide(true)),
    mut_arg("text_column", |column| column.hide(true)),
    mut_arg("set_column", |column| column.hide(true))
)]
pub struct UpdateArguments {
    /// The store or file
    index: PathBuf,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    source: SourceArguments,
    #[command(flatten)]
    reading: ReadArguments,
}

#[derive(clap::Args)]
pub struct UpgradeArguments {
    /// The store or file
    index: PathBuf,
    #[command(flatten)]
    waiting: Waiting,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true).multiple(true).arg("condition"))]
pub struct DeleteArguments {
    /// The store or file
    index: PathBuf,
    #[command(flatten)]
    waiting: Waiting,
    /// The ids of the rows to delete
    #[arg(value_name = "ID", group = "which")]
    listed: Vec<String>,
    /// More ids: text with one a line, or a .npy array
    #[arg(long, value_name = "FILE", group = "which")]
    ids: Option<PathBuf>,
    #[command(flatten)]
    filter: FilterArguments,
}

#[derive(clap::Args)]
pub struct CompactArguments {
    /// The store or file
    index: PathBuf,
    #[command(flatten)]
    waiting: Waiting,
    /// Train and build again even if the index is compact already
    #[arg(long)]
    retrain: bool,
}

#[derive(clap::Args)]
pub struct SaveArguments {
    /// The store or file to read
    pub index: PathBuf,
    #[command(flatten)]
    pub destination: Destination,
}

#[derive(clap::Args)]
pub struct MergeArguments {
    /// The files or stores to join, in the order that their rows are to have
    #[arg(required = true, value_name = "INDEX")]
    indexes: Vec<PathBuf>,
    /// Train and hash again even if they have the same parameters
    #[arg(long)]
    retrain: bool,
    #[command(flatten)]
    destination: Destination,
}

#[derive(clap::Args)]
pub struct Destination {
    /// Where to write
    #[arg(short, long)]
    pub output: PathBuf,
    /// Replace the output if it exists
    #[arg(long)]
    force: bool,
}

impl Destination {
    pub fn options(&self, common: &Common) -> SaveOptions {
        SaveOptions { force: self.force, retrain: false, threads: common.threads, memory: common.memory }
    }
}

fn open(path: &Path, waiting: Waiting, common: &Common) -> Result<(Store, Interruptible)> {
    let progress = Interruptible::install();
    Ok((waiting.open(path, common, progress.clone())?, progress))
}

/// Commits, says so, and only then waits for merging, whose failure loses nothing.
fn commit(
    store: Store,
    transaction: Transaction,
    common: &Common,
    describe: impl Fn(&Committed) -> String,
) -> Result<()> {
    let committed = store.commit(transaction)?;
    note(describe(&committed));
    summary(&committed, common)?;
    match store.close() {
        Err(error @ Error::Corrupt { .. }) => return Err(error),
        Err(Error::Interrupted) => {
            note("note: the write is durable; merging was interrupted, and the next write resumes it")
        }
        Err(error) => note(format_args!("note: the write is durable, but merging failed: {error}")),
        Ok(()) => {}
    }
    Ok(())
}

pub fn append(arguments: AppendArguments, common: &Common) -> Result<()> {
    let filter = arguments.filter.filter()?;
    let files = arguments.source.for_index(&arguments.reading, &Index::open(&arguments.index)?)?;
    let (store, progress) = open(&arguments.index, arguments.waiting, common)?;
    let mut transaction = store.transaction();
    filter.iter().for_each(|filter| transaction.delete_where(filter));
    files.read(&progress, |records| {
        let batch = records.batch()?;
        if arguments.upsert { transaction.upsert(batch) } else { transaction.append(batch) }
    })?;
    commit(store, transaction, common, |done| {
        let numbered = done.first_id.map_or(String::new(), |first| format!(", numbered from {first}"));
        let (appended, replaced) = (HumanCount(done.appended as u64), HumanCount(done.replaced as u64));
        let deleted =
            filter.as_ref().map_or(String::new(), |_| format!("; {} deleted", HumanCount(done.deleted as u64)));
        format!("{}: {appended} rows appended{numbered}; {replaced} replaced{deleted}", arguments.index.display())
    })
}

pub fn update(arguments: UpdateArguments, common: &Common) -> Result<()> {
    let files = arguments.source.for_update(&arguments.reading, &Index::open(&arguments.index)?)?;
    let (store, progress) = open(&arguments.index, arguments.waiting, common)?;
    let mut transaction = store.transaction();
    files.read(&progress, |records| transaction.update_from(&records))?;
    commit(store, transaction, common, |done| {
        format!("{}: {} rows updated", arguments.index.display(), HumanCount(done.replaced as u64))
    })
}

pub fn upgrade(arguments: UpgradeArguments, common: &Common) -> Result<()> {
    let upgraded = open(&arguments.index, arguments.waiting, common)?.0.upgrade()?;
    note(format_args!("{}: {}", arguments.index.display(), if upgraded { "upgraded" } else { "up to date already" }));
    summary(&serde_json::json!({ "upgraded": upgraded }), common)
}

pub fn delete(arguments: DeleteArguments, common: &Common) -> Result<()> {
    let (filter, has_list) = (arguments.filter.filter()?, arguments.ids.is_some() || !arguments.listed.is_empty());
    let (store, _) = open(&arguments.index, arguments.waiting, common)?;
    let (index, mut transaction) = (store.index()?, store.transaction());
    let read = |path| read_ids_as(path, index.has_text_ids().then_some(IdType::String));
    let from_file = arguments.ids.as_deref().map(read).transpose()?.unwrap_or_default();
    let texts = arguments.listed.into_iter().chain(from_file.iter().map(Id::to_string));
    let ids: Vec<Id> = texts.map(|text| index.id_from_text(&text)).collect();
    // As in a search, a condition narrows: with ids too, only those of them that meet it go.
    let filter = filter.map(|filter| if has_list { filter.and(&Filter::ids(ids.iter().cloned())) } else { filter });
    match &filter {
        Some(filter) => transaction.delete_where(filter),
        None => transaction.delete(&ids),
    }
    commit(store, transaction, common, |done| {
        let missing = if filter.is_some() { 0 } else { ids.len().saturating_sub(done.deleted) };
        let missing = if missing > 0 { format!("; {missing} of the ids named no row") } else { String::new() };
        format!("{}: {} rows deleted{missing}", arguments.index.display(), HumanCount(done.deleted as u64))
    })
}

pub fn compact(arguments: CompactArguments, common: &Common) -> Result<()> {
    let (store, _) = open(&arguments.index, arguments.waiting, common)?;
    store.compact(arguments.retrain)?;
    note(format_args!("{}: compact, with {} rows", arguments.index.display(), HumanCount(store.index()?.len() as u64)));
    store.close()
}

pub fn save(arguments: SaveArguments, as_store: bool, common: &Common) -> Result<()> {
    let (started, SaveArguments { index: path, destination }) = (Instant::now(), arguments);
    check_paths([&path].into_iter(), &destination.output)?;
    let (index, progress) = (Index::open(&path)?, Interruptible::install());
    let save = if as_store { Index::unpack } else { Index::pack };
    let built = save(&index, &destination.output, &destination.options(common), progress)?;
    summarise(&built, (index.metric(), index.dim()), &destination.output, started, common)
}

pub fn merge(arguments: MergeArguments, common: &Common) -> Result<()> {
    let (started, MergeArguments { indexes, retrain, destination }) = (Instant::now(), arguments);
    check_paths(indexes.iter(), &destination.output)?;
    let indexes = indexes.iter().map(Index::open).collect::<Result<Vec<_>>>()?;
    let options = SaveOptions { retrain, ..destination.options(common) };
    let built = Index::merge(&indexes, &destination.output, &options, Interruptible::install())?;
    if built.hashed && !retrain {
        note("note: trained and hashed again, because the parameters differ or the rows have outgrown them");
    }
    summarise(&built, (indexes[0].metric(), indexes[0].dim()), &destination.output, started, common)
}
