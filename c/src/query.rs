//! The options of a search. Numbers are checked when it runs.

use std::ffi::c_char;

use engine::{Filter, Id, Select};

use crate::arguments::{array, given, optional_text, text, texts};
use crate::error::{Error, guarded};

/// The options of a search. It can serve any number of searches, of any index.
pub struct Query(pub engine::Query);

/// Makes the options for the `k` nearest rows, to be freed. With a `k` of 0 a search gives 10, or all that are within its radius
/// or threshold.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_query_new(k: usize) -> Box<Query> {
    Box::new(Query(if k == 0 { engine::Query::default() } else { engine::Query::nearest(k) }))
}

fn change(query: Option<&mut Query>, change: impl FnOnce(&mut engine::Query)) {
    if let Some(Query(query)) = query {
        change(query);
    }
}

/// The expected share of the true results that come back. The default is 0.95, and 1 measures every row.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_query_recall(query: Option<&mut Query>, recall: f64) {
    change(query, |query| query.recall = Some(recall));
}

/// Leaves out the rows that are further than this.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_query_radius(query: Option<&mut Query>, radius: f32) {
    change(query, |query| query.radius = Some(radius));
}

/// Leaves out the rows of less similarity: the cosine of vectors, or the intersection over union of texts and sets.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_query_threshold(query: Option<&mut Query>, threshold: f64) {
    change(query, |query| query.threshold = Some(threshold));
}

/// Chooses results that are far from each other too, by maximal marginal relevance. `diversity` is from 0 to 1.
/// They come from the nearest `candidates`, or if that is 0, from five times `k`.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_query_diversity(query: Option<&mut Query>, diversity: f64, candidates: usize) {
    change(query, |query| {
        (query.diversity, query.candidates) = (Some(diversity), (candidates > 0).then_some(candidates))
    });
}

/// The threads that share a batch. The default, 0, is one a core.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_query_threads(query: Option<&mut Query>, threads: usize) {
    change(query, |query| query.threads = threads);
}

fn narrow(Query(query): &mut Query, filter: Filter) {
    query.filter = Some(query.filter.iter().fold(filter, |new, earlier| earlier.and(&new)));
}

/// Admits only the rows that meet an SQL condition, and any that were given before. `params` is NULL, or JSON:
/// a list for `?`, or an object for `:name`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lshdb_query_where(
    query: Option<&mut Query>,
    condition: *const c_char,
    params: *const c_char,
) -> Option<Box<Error>> {
    guarded(|| {
        // SAFETY: the header's contract.
        let (condition, params) = unsafe { (text("condition", condition)?, optional_text("params", params)?) };
        narrow(given("query", query)?, Filter::sql_json(condition, params.unwrap_or("[]"))?);
        Ok(())
    })
}

/// Admits only the rows with these integer ids. For ids that are texts, give the condition `id IN (?)`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lshdb_query_among(
    query: Option<&mut Query>,
    ids: *const u64,
    count: usize,
) -> Option<Box<Error>> {
    guarded(|| {
        // SAFETY: the header's contract.
        let ids = unsafe { array("ids", ids, count) }?;
        narrow(given("query", query)?, Filter::ids(ids.iter().copied().map(Id::Int)));
        Ok(())
    })
}

/// Returns these payload columns with each result. With a `count` of 0, all columns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lshdb_query_select(
    query: Option<&mut Query>,
    columns: *const *const c_char,
    count: usize,
) -> Option<Box<Error>> {
    guarded(|| {
        // SAFETY: the header's contract.
        let names = unsafe { texts("columns", columns, count) }?.into_iter().map(str::to_owned).collect();
        given("query", query)?.0.select = Some(if count == 0 { Select::All } else { Select::Named(names) });
        Ok(())
    })
}

/// Makes `k` count groups of rows that share a value in a column. Each gives its nearest `size` rows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lshdb_query_group_by(
    query: Option<&mut Query>,
    column: *const c_char,
    size: usize,
) -> Option<Box<Error>> {
    guarded(|| {
        // SAFETY: the header's contract.
        let (Query(query), column) = (given("query", query)?, unsafe { text("column", column) }?);
        (query.group_by, query.group_size) = (Some(column.to_owned()), Some(size));
        Ok(())
    })
}

/// Gives the page that follows the cursor of `lshdb_found_cursor`. With NULL, the first page.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lshdb_query_after(query: Option<&mut Query>, cursor: *const c_char) -> Option<Box<Error>> {
    guarded(|| {
        // SAFETY: the header's contract.
        let cursor = unsafe { optional_text("cursor", cursor) }?;
        given("query", query)?.0.after = Vec::from_iter(cursor.map(str::parse).transpose()?);
        Ok(())
    })
}

/// Frees a query.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_query_free(query: Option<Box<Query>>) {
    drop(query);
}
