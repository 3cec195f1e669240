//! Conditions on payloads and ids, and the rows of a part that meet them.

mod builder;
mod compare;
mod condition;
mod facets;
mod leaf;
mod like;
mod lookup;
mod plan;
#[cfg(feature = "sql")]
mod sql;
mod subject;
mod typing;

use std::sync::{Arc, OnceLock};

pub use self::builder::Field;
use self::condition::Condition;
pub(crate) use self::facets::facets;
pub(crate) use self::plan::Purpose;
pub(crate) use self::subject::resolve;
use crate::format::{decode_record, encode_record};
use crate::reader::Member;
use crate::types::limits::MAX_FILTER_NESTING;
use crate::types::{Error, Id, Result, kept_or_made};

/// Which rows a search may return. It is cheap to clone. Write it in SQL, or build it from [`Filter::column`] with `&`,
/// `|` and `!`.
///
/// ```
/// use lshdb::{Filter, Query};
///
/// let filter = Filter::sql("lang = ? AND year >= 2020", &["en".into()])?;
/// let same = Filter::column("lang").equals("en") & Filter::column("year").at_least(2020);
/// let query = Query::nearest(10).filter(filter);
/// # Ok::<(), lshdb::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Filter(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    condition: Condition,
    /// How deeply filters were nested to make it.
    depth: usize,
    key: OnceLock<[u8; 32]>,
}

impl Filter {
    fn new(condition: Condition) -> Self {
        Filter::nested(condition, 0)
    }

    fn nested(condition: Condition, depth: usize) -> Self {
        let too_deep = || Condition::Invalid(format!("filters may be nested at most {MAX_FILTER_NESTING} deep"));
        let condition = if depth > MAX_FILTER_NESTING { too_deep() } else { condition };
        Filter(Arc::new(Shared { condition, depth, key: OnceLock::new() }))
    }

    fn into_condition(self) -> Condition {
        Arc::try_unwrap(self.0).map_or_else(|shared| shared.condition.clone(), |own| own.condition)
    }

    /// Admits the rows with these ids.
    pub fn ids(ids: impl IntoIterator<Item = Id>) -> Self {
        Filter::new(Condition::Ids(ids.into_iter().collect()))
    }

    /// Admits the rows that both filters admit.
    #[must_use]
    pub fn and(&self, other: &Filter) -> Self {
        self.clone().join(true, other.clone())
    }

    /// Admits the rows that either filter admits.
    #[must_use]
    pub fn or(&self, other: &Filter) -> Self {
        self.clone().join(false, other.clone())
    }

    /// Admits every row that this filter does not, as SQL's `IS NOT TRUE`. `!` leaves out those for which it is unknown too.
    #[must_use]
    pub fn is_not_true(&self) -> Self {
        Filter::nested(Condition::IsTrue(Box::new(self.0.condition.clone())).negated_if(true), self.0.depth + 1)
    }

    /// A chain of one operator stays flat, however long it is.
    fn join(self, is_and: bool, other: Filter) -> Self {
        let terms = |filter: Filter| match (filter.0.depth, filter.into_condition(), is_and) {
            (depth, Condition::All(terms), true) | (depth, Condition::Any(terms), false) => (terms, depth),
            (depth, condition, _) => (vec![condition], depth + 1),
        };
        let ((mut all, depth), (more, other_depth)) = (terms(self), terms(other));
        all.extend(more);
        Filter::nested(if is_and { Condition::All(all) } else { Condition::Any(all) }, depth.max(other_depth))
    }

    /// The same for equal conditions.
    pub(crate) fn key(&self) -> [u8; 32] {
        *kept_or_made(&self.0.key, || blake3::hash(&encode_record(&self.0.condition)).into())
    }

    /// The filter as bytes, to send to another process of the same release.
    #[doc(hidden)]
    pub fn to_bytes(&self) -> Vec<u8> {
        encode_record(&(env!("CARGO_PKG_VERSION"), &self.0.condition, self.0.depth))
    }

    /// The reverse of [`Filter::to_bytes`]. The bytes must be trusted: their nesting is not limited.
    #[doc(hidden)]
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let decoded = decode_record::<(String, Condition, usize)>(bytes);
        let own = decoded.filter(|(release, ..)| release == env!("CARGO_PKG_VERSION"));
        let refusal = || Error::Input("the filter was saved by another release; make it again".into());
        own.map(|(_, condition, depth)| Filter::nested(condition, depth)).ok_or_else(refusal)
    }

    /// The members with only the rows that meet the condition, in an index that has these columns. Their masks are settled.
    pub(crate) fn apply(&self, members: &[Member], columns: &[String]) -> Result<Vec<Member>> {
        Ok(self.narrow(members, columns, Purpose::Listing)?.0)
    }

    /// The same, with masks that suit a purpose, and whether they were costly enough to remember. Those are settled.
    pub(crate) fn narrow(
        &self,
        members: &[Member],
        columns: &[String],
        purpose: Purpose,
    ) -> Result<(Vec<Member>, bool)> {
        plan::narrow(&self.0.condition, members, columns, purpose)
    }
}
