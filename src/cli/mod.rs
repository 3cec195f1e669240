//! The `lshdb` command. It translates arguments and results, and leaves all logic to the library's public API.

mod build;
mod common;
mod count;
mod dedup;
mod eval;
mod export;
mod fetching;
mod filter;
mod hash;
mod inspect;
mod output;
mod plan;
mod reading;
mod recipe;
mod salvage;
mod search;
#[cfg(feature = "serve")]
mod serve;
mod signals;
mod source;
mod waiting;
mod write;

use std::ffi::OsString;

use clap::{CommandFactory, Parser, Subcommand};
use lshdb::Error;

use self::common::{Common, key_value, one_of, to_meta};

/// Builds and searches checksummed indexes of vectors, texts and sets.
#[derive(Parser)]
#[command(
    name = "lshdb",
    bin_name = "lshdb",
    version,
    after_help = "Exit status: 0 done, 2 wrong use or bad input, 3 damaged index, 1 anything else."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Command {
    /// Make an index from vectors, texts or sets
    Build(build::Arguments),
    /// Find the rows nearest to each query
    Search(search::Arguments),
    /// Find every row's nearest others
    Neighbors(search::NeighborsArguments),
    /// Write the rows that meet a condition to standard output, as JSON Lines or an Arrow stream
    Scan(export::ScanArguments),
    /// Count the rows that meet a condition
    Count(count::CountArguments),
    /// Count the rows that have each value of a column
    Facets(count::FacetsArguments),
    /// Add rows to an index
    Append(write::AppendArguments),
    /// Set payloads of rows that an index has, from a table of ids and values
    Update(write::UpdateArguments),
    /// Remove rows from an index
    Delete(write::DeleteArguments),
    /// Merge a store's parts, and free the space of deleted rows
    Compact(write::CompactArguments),
    /// Rewrite an index of an earlier release with all that this one adds
    Upgrade(write::UpgradeArguments),
    /// Write an index as one file: to ship, to back up, or to publish at an s3:// or https:// URL
    Pack(write::SaveArguments),
    /// Send what is new in a store to an s3:// or https:// URL, for replicas to open
    Publish(fetching::PublishArguments),
    /// Write a file as a store
    Unpack(write::SaveArguments),
    /// Learn the hash functions once, for pieces that are built apart with --params
    Train(build::TrainArguments),
    /// Join indexes into one file; those with the same parameters are not hashed again
    Merge(write::MergeArguments),
    /// Find near-duplicates, and write the input without them
    Dedup(dedup::Arguments),
    /// Write an index's ids, rows and payloads as Parquet, JSON Lines or .npy
    Export(export::Arguments),
    /// Describe an index
    Info(inspect::InfoArguments),
    /// Check every byte of an index
    Verify(inspect::VerifyArguments),
    /// Rescue the intact rows of a damaged index, and list the lost ones
    Salvage(write::SaveArguments),
    /// Show the dot products or distances, bits and key bytes that an index makes of vectors
    Hash(hash::Arguments),
    /// Measure recall, cost and drift against exact search, and give advice
    Eval(eval::Arguments),
    /// Choose key bits and tables for a threshold and a recall, and show the S-curve
    Plan(plan::Arguments),
    /// Answer searches over HTTP, and follow the index as it is replaced or take writes to it
    #[cfg(feature = "serve")]
    Serve(serve::Arguments),
    /// Print a shell's script for completing this command
    Completions { shell: clap_complete::Shell },
}

/// Runs the command with these arguments, the first of which is its own name. Returns the exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let Cli { command, common } = Cli::parse_from(arguments);
    output::show_events(common.verbose);
    lshdb::input::hush_reader_panics();
    let result = match command {
        Command::Build(arguments) => build::run(arguments, &common),
        Command::Search(arguments) => search::run(arguments, &common),
        Command::Neighbors(arguments) => search::neighbors(arguments, &common),
        Command::Scan(arguments) => export::scan(arguments, &common),
        Command::Count(arguments) => count::count(arguments, &common),
        Command::Facets(arguments) => count::facets(arguments, &common),
        Command::Append(arguments) => write::append(arguments, &common),
        Command::Update(arguments) => write::update(arguments, &common),
        Command::Delete(arguments) => write::delete(arguments, &common),
        Command::Compact(arguments) => write::compact(arguments, &common),
        Command::Upgrade(arguments) => write::upgrade(arguments, &common),
        Command::Pack(arguments) => write::save(arguments, false, &common),
        Command::Publish(arguments) => fetching::publish(arguments, &common),
        Command::Unpack(arguments) => write::save(arguments, true, &common),
        Command::Train(arguments) => build::train(arguments, &common),
        Command::Merge(arguments) => write::merge(arguments, &common),
        Command::Dedup(arguments) => dedup::run(arguments, &common),
        Command::Export(arguments) => export::run(arguments, &common),
        Command::Info(arguments) => inspect::info(arguments, &common),
        Command::Verify(arguments) => inspect::verify(arguments, &common),
        Command::Salvage(arguments) => salvage::run(arguments, &common),
        Command::Hash(arguments) => hash::run(arguments, &common),
        Command::Eval(arguments) => match eval::run(arguments, &common) {
            Ok(false) => return 1,
            result => result.map(drop),
        },
        Command::Plan(arguments) => plan::run(arguments, &common),
        #[cfg(feature = "serve")]
        Command::Serve(arguments) => serve::run(arguments, &common),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "lshdb", &mut script);
            output::Output::new(&common).bytes([Ok(script)])
        }
    };
    let Err(error) = result else { return 0 };
    let (status, message) = match &error {
        // The reader has all it wants, as with `| head`.
        Error::Io { source, .. } if source.kind() == std::io::ErrorKind::BrokenPipe => return 0,
        Error::Io { source, .. } if source.kind() == std::io::ErrorKind::NotFound => (2, error.to_string()),
        Error::Exists { path } => (2, format!("{} already exists; use --force to replace it", path.display())),
        Error::Corrupt { .. } | Error::Unsalvageable { .. } => (3, error.to_string()),
        _ => (if error.is_bad_input() { 2 } else { 1 }, error.to_string()),
    };
    output::note(format_args!("error: {message}"));
    status
}
