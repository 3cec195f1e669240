//! What the user says about a table's columns.

use super::Kind;

/// Which columns of a table to read. What is not named is taken only where one reading alone is likely.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Columns {
    /// The column of ids; by default the one named `id`, if there is one.
    pub id: Option<String>,
    /// Take no column for ids, because they come from elsewhere or do not matter.
    pub without_ids: bool,
    /// Take no column for the rows, but only ids and payloads, as for an update. Each row is then an empty text.
    pub without_rows: bool,
    /// What to make of the ids; by default they keep the type that they have.
    pub id_type: Option<IdType>,
    /// The column of vectors, or the columns that each vector lies across, as `a,b,c` or `first..last`.
    pub vector: Option<String>,
    /// The column of texts.
    pub text: Option<String>,
    /// The column of sets.
    pub set: Option<String>,
    /// The columns to keep beside each row.
    pub payloads: Payloads,
    /// What the metric asks for, if that is known.
    pub kind: Option<Kind>,
    /// The columns that a file's folders give it, each with whether it is wanted as a payload. The file may have them too.
    pub(crate) partition_keys: Vec<(String, bool)>,
}

/// The columns to keep as payloads.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Payloads {
    /// Indexes get shipped, so nothing goes in unasked.
    #[default]
    None,
    /// These, in this order.
    Named(Vec<String>),
    /// Those of these that the table has.
    Among(Vec<String>),
    /// Every column that is neither the id nor the row itself, nor an index that pandas added.
    All,
}

crate::types::named! {
    /// The two types of [`Id`](crate::Id).
    IdType as "id type" {
        /// Unsigned 64-bit integers.
        Integer = "integer",
        /// Strings.
        String = "string",
    }
}
