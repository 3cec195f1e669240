//! `count` and `facets`.

use std::path::PathBuf;

use lshdb::Result;
use serde_json::json;

use super::Common;
use super::fetching::FetchArguments;
use super::filter::FilterArguments;
use super::output::Output;

#[derive(clap::Args)]
pub struct CountArguments {
    /// The file or store
    index: PathBuf,
    #[command(flatten)]
    filter: FilterArguments,
    #[command(flatten)]
    fetching: FetchArguments,
}

pub fn count(CountArguments { index, filter, fetching }: CountArguments, common: &Common) -> Result<()> {
    let filter = filter.filter()?;
    let count = fetching.options().open(index)?.count(filter.as_ref())?;
    let line = if common.json { json!({"count": count}) } else { json!(count) };
    Output::new(common).bytes([Ok(format!("{line}\n").into_bytes())])
}

#[derive(clap::Args)]
pub struct FacetsArguments {
    /// The file or store
    index: PathBuf,
    /// A payload column, or a field of one as in source.author
    column: String,
    #[command(flatten)]
    filter: FilterArguments,
    #[command(flatten)]
    fetching: FetchArguments,
    /// Only this many of the most frequent values
    #[arg(long, value_name = "COUNT")]
    limit: Option<usize>,
}

pub fn facets(
    FacetsArguments { index, column, filter, fetching, limit }: FacetsArguments,
    common: &Common,
) -> Result<()> {
    let (filter, mut output) = (filter.filter()?, Output::new(common));
    let facets = fetching.options().open(index)?.facets(&column, filter.as_ref(), limit)?;
    if output.is_json {
        facets.iter().try_for_each(|(value, count)| output.json(&json!({"value": value.to_json(), "count": count})))?;
    } else {
        let rows = facets.iter().map(|(value, count)| vec![value.to_string(), count.to_string()]);
        output.table(&["value", ">count"], rows)?;
    }
    output.flush()
}
