use std::io;
use std::path::{Path, PathBuf};

/// The result of any call into lshdb.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Everything that can go wrong. The text says what failed, where, and what to do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages show what each field holds")]
pub enum Error {
    /// A wrong option, or input that cannot be used. Nothing was written.
    #[error("{0}")]
    Input(String),
    /// Rows or queries of another length than the index holds.
    #[error("the index has {expected} dimensions, but the vectors given have {found}")]
    Dimension { expected: usize, found: usize },
    /// A value that float32 cannot hold. Rows and columns count from 0.
    #[error("row {row}, column {column} is {value:?}; every value must be a finite number that fits float32")]
    NotFinite { row: u64, column: usize, value: f64 },
    /// Two rows of one input with the same id. Rows count from 0.
    #[error("rows {} and {} have the same id, {}", .rows[0], .rows[1], .id.quoted())]
    SameId { rows: [u64; 2], id: super::Id },
    /// A query without a direction under cosine, or an empty text or set. Rows count from 0.
    #[error("query {row} is all zeros or empty, so it has no cosine or similarity with any row")]
    ZeroQuery { row: u64 },
    /// The file is something other than an index.
    #[error("{path} is not an lshdb index: it is {found}")]
    NotAnIndex { path: PathBuf, found: String },
    /// The file is sound, but was written for a later release.
    #[error("{path} needs format version {needed}, and this lshdb reads version {supported}; upgrade lshdb")]
    Unsupported { path: PathBuf, needed: u32, supported: u32 },
    /// The bytes are not those that were written.
    #[error("{path}: {damage}; copy it again, or run \"lshdb salvage\"")]
    Corrupt { path: PathBuf, damage: Damage },
    /// The damage is to what says where the rows are.
    #[error("{path}: {damage}; without that, nothing can be rescued")]
    Unsalvageable { path: PathBuf, damage: Damage },
    /// The file was overwritten in place while it was open.
    #[error("{path} was overwritten while it was open; refresh the index, and replace files by renaming, not copying")]
    Changed { path: PathBuf },
    /// A file that is read from a server as it is needed is no longer there in the version that was opened.
    #[error("{path} was replaced or removed on its server while it was open; refresh the index")]
    Replaced { path: PathBuf },
    /// Publishing would undo a commit that this store does not have.
    #[error("{path} {problem}; nothing was published. Use force to replace what is there")]
    Conflict { path: PathBuf, problem: &'static str },
    /// A sound index, but not the one that was expected: its digest or metadata differ.
    #[error("{path} is not the index expected: {what} is {found}, not {expected}")]
    Unexpected { path: PathBuf, what: String, expected: String, found: String },
    /// The output exists, and replacing it was not asked for.
    #[error("{path} already exists; use force to replace it")]
    Exists { path: PathBuf },
    /// Another writer is at work on the same index.
    #[error("{path} is being written by {holder}; wait for it to finish")]
    Locked { path: PathBuf, holder: String },
    /// The disk failed after the point of no return, so the write may be there or not. It is whole or absent.
    #[error("the outcome of the write to {path} is unknown, because the disk failed: {source}; open it again to see")]
    OutcomeUnknown { path: PathBuf, source: io::Error },
    /// This writer has met a failed commit or sync, or belongs to the process that this one was forked from.
    #[error("{path} takes no more writes from this handle, because {reason}; open it again")]
    Refused { path: PathBuf, reason: &'static str },
    /// The index was finished, but could not be published on its server. It is in the local file `kept`.
    #[error("{cause}. The finished index is kept in {kept}; send it with \"lshdb pack\", and then remove it")]
    Unsent { cause: Box<Error>, kept: PathBuf },
    /// The progress callback asked to stop. Nothing was written.
    #[error("interrupted; nothing was written")]
    Interrupted,
    /// The operating system refused.
    #[error("cannot {action} {path}: {source}")]
    Io { action: &'static str, path: PathBuf, source: io::Error },
}

/// What is wrong with a damaged file.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages show what each field holds")]
pub enum Damage {
    /// No bytes at all.
    #[error("the file is empty")]
    Empty,
    /// Shorter than it was written. For a file cut within its header, `expected` is the header's size.
    #[error("truncated: expected {expected} bytes, found {found}")]
    Truncated { expected: u64, found: u64 },
    /// Longer than it was written.
    #[error("bytes were added after the footer: expected {expected} bytes, found {found}")]
    Extended { expected: u64, found: u64 },
    /// A block fails its checksum.
    #[error("damage in the {segment}, in the block at byte {offset}")]
    Checksum { segment: String, offset: u64 },
    /// The checksums hold, but the content breaks the format's rules.
    #[error("invalid content in the {segment} at byte {offset}: {problem}")]
    Invalid { segment: String, offset: u64, problem: &'static str },
    /// A store's catalog is missing, fails its checks, or breaks the format's rules.
    #[error("damage in the catalog: {problem}")]
    Catalog { problem: String },
    /// A part that a store's catalog lists is missing, or is not the file that was written.
    #[error("the part {name} {problem}")]
    Part { name: String, problem: &'static str },
}

impl Error {
    /// Whether the caller's options or data are at fault, not the index or the machine.
    pub fn is_bad_input(&self) -> bool {
        use Error::*;
        match self {
            Unsent { cause, .. } => cause.is_bad_input(),
            Input(_) | Dimension { .. } | NotFinite { .. } | SameId { .. } | ZeroQuery { .. } => true,
            NotAnIndex { .. } | Unexpected { .. } | Exists { .. } | Conflict { .. } => true,
            _ => false,
        }
    }
}

/// Returns [`Error::Input`] with the formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::types::Error::Input(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

pub(crate) trait IoContext<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io { action, path: path.to_owned(), source })
    }
}
