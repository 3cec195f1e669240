//! `lshdb info` and `lshdb verify`

use std::path::PathBuf;

use indicatif::{HumanBytes, HumanCount};
use lshdb::{BitBalance, BucketSizes, Digest, Info, OpenOptions, ProgressBars, Result, RowKind, without_secrets};

use crate::cli::Common;
use crate::cli::fetching::FetchArguments;
use crate::cli::output::{Output, note};

#[derive(clap::Args)]
pub struct InfoArguments {
    /// The file or store
    index: PathBuf,
    #[command(flatten)]
    fetching: FetchArguments,
}

#[derive(clap::Args)]
pub struct VerifyArguments {
    /// The file or store
    index: PathBuf,
    /// Also fail unless the content has this digest, as build and info print it
    #[arg(long, value_name = "HEX")]
    digest: Option<Digest>,
    /// Also hash every row again and compare the postings, and look up every id
    #[arg(long)]
    deep: bool,
}

pub fn info(arguments: InfoArguments, common: &Common) -> Result<()> {
    let (info, mut output) = (arguments.fetching.options().open(&arguments.index)?.info()?, Output::new(common));
    if output.is_json {
        output.json(&info)?;
    } else {
        output.table(&[], facts(&info).into_iter().map(|(name, value)| vec![name, value]))?;
        output.table(
            &["bits of", ">least share of ones", ">greatest", ">largest correlation", "correlated bits"],
            info.bits.iter().map(balance),
        )?;
        let segments =
            info.segments.iter().map(|s| vec![s.name.clone(), s.offset.to_string(), HumanBytes(s.bytes).to_string()]);
        output.table(&["segment", ">offset", ">size"], segments)?;
        if info.is_store {
            let parts = info.parts.iter().map(|part| {
                let kind = if part.is_trained { "trained" } else { "codes only" };
                vec![
                    part.name.clone(),
                    kind.to_owned(),
                    part.rows.to_string(),
                    part.deleted_rows.to_string(),
                    HumanBytes(part.bytes).to_string(),
                ]
            });
            let unsealed = vec!["the catalog".to_owned(), "unsealed".to_owned(), info.unsealed_rows.to_string()];
            output.table(&["part", "kind", ">rows", ">deleted", ">size"], parts.chain([unsealed]))?;
        }
    }
    output.flush()
}

fn balance(bits: &BitBalance) -> Vec<String> {
    let extreme = |pick: fn(f32, f32) -> f32| format!("{:.3}", bits.shares.iter().copied().reduce(pick).unwrap_or(0.0));
    let pairs: Vec<String> = bits.correlated.iter().take(6).map(|(a, b)| format!("{a}~{b}")).collect();
    let more = if bits.correlated.len() > pairs.len() { " ..." } else { "" };
    vec![
        bits.table.map_or("the code".to_owned(), |table| format!("key {table}")),
        extreme(f32::min),
        extreme(f32::max),
        format!("{:.3}", bits.largest_correlation),
        pairs.join(" ") + more,
    ]
}

fn facts(info: &Info) -> Vec<(String, String)> {
    let Info { family, tables, key_bits, code_bits, .. } = info;
    let BucketSizes { per_table, empty, median, largest, .. } = &info.buckets;
    let holds_documents = info.metric.row_kind() == RowKind::Documents;
    let facts = [
        ("rows", HumanCount(info.rows as u64).to_string()),
        (if holds_documents { "empty rows" } else { "zero rows" }, HumanCount(info.zero_rows as u64).to_string()),
        match info.metric.row_kind() {
            RowKind::Documents => ("holds", "texts or sets".to_owned()),
            RowKind::Bits => ("holds", format!("bit strings of {} bits", 8 * info.dim)),
            RowKind::Vectors => ("dimensions", format!("{}, stored as {}", info.dim, info.stored_as)),
        },
        ("metric", info.metric.to_string()),
        ("ids", info.ids.to_owned()),
        (
            "family",
            format!("{family}: {tables} tables, {key_bits} key bits, {code_bits} code bits, seed {}", info.seed),
        ),
        ("buckets", format!("{per_table} a table; median {median} rows, largest {largest}, {empty} empty")),
        ("size", format!("{}, format version {}", HumanBytes(info.bytes), info.format_version)),
        ("digest", info.digest.to_string()),
        ("kernel", info.kernel.to_owned()),
    ];
    let planes = info.planes.map(|planes| ("planes", planes.to_string()));
    let settings = planes.into_iter().chain(info.band_width.map(|width| ("band width", format!("{width:.6}"))));
    let settings = settings
        .chain(info.shingle.clone().map(|shingle| ("shingle", shingle)))
        .chain(info.threshold.map(|threshold| ("threshold", threshold.to_string())))
        .chain((!info.columns.is_empty()).then(|| ("columns", info.columns.join(", "))));
    let meta = info.meta.iter().map(|(key, value)| (format!("meta {key}"), value.clone()));
    facts.into_iter().chain(settings).map(|(name, value)| (name.to_owned(), value)).chain(meta).collect()
}

pub fn verify(arguments: VerifyArguments, common: &Common) -> Result<()> {
    let options = OpenOptions { digest: arguments.digest, refetch: true, ..OpenOptions::default() };
    let index = options.open_with_progress(&arguments.index, ProgressBars::default())?;
    match arguments.deep {
        true => index.verify_deeply(common.threads, common.memory, ProgressBars::default())?,
        false => index.verify_with_progress(ProgressBars::default())?,
    }
    note(format_args!("{}: sound; digest {}", without_secrets(&arguments.index), index.digest()));
    let mut output = Output::new(common);
    if output.is_json {
        output.json(&serde_json::json!({ "rows": index.len(), "digest": index.digest() }))?;
    }
    output.flush()
}
