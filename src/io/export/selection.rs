//! The rows and columns that are to be written, in any format.

use serde_json::Value as Json;

use crate::index::{Index, Piece, Reading, Traversal};
use crate::reader::Member;
use crate::types::{Document, Error, Item, Reporter, Result, RowKind, Stage, Value, Workers};

#[derive(Clone)]
pub struct Selection {
    pub index: Index,
    pub members: Vec<Member>,
    pub reading: Reading,
    /// All of the index's payload columns, whose names the others must avoid.
    pub taken: Vec<String>,
    pub progress: Reporter,
}

pub fn unwritten(problem: impl std::fmt::Display) -> Error {
    Error::Input(format!("the rows cannot be exported: {problem}"))
}

/// The name for the column that holds `role`: that word, unless a payload has it.
pub fn free_name(role: &str, taken: &[String]) -> String {
    let mut name = role.to_owned();
    while taken.iter().any(|column| column.eq_ignore_ascii_case(&name)) {
        name.insert(0, '_');
    }
    name
}

/// The words for a column of such rows. An index that has texts may have sets as well, and its column is then the first.
pub fn roles(kind: RowKind) -> &'static [&'static str] {
    match kind {
        RowKind::Vectors => &["vector"],
        RowKind::Bits => &["bits"],
        RowKind::Documents => &["text", "set"],
    }
}

impl Selection {
    pub fn kind(&self) -> RowKind {
        self.index.metric().row_kind()
    }

    pub fn rows(&self) -> Result<usize> {
        Ok(self.members.iter().map(Member::rows).sum())
    }

    pub fn pieces(&self) -> Traversal {
        self.index.traverse(&self.members, self.reading.clone())
    }

    /// Whether the rows are texts or sets, and are to be written.
    pub fn has_documents(&self) -> bool {
        self.reading.has_rows && self.kind() == RowKind::Documents
    }

    /// Hands `take` the pieces of some reading of its rows, and reports each.
    pub fn each(&self, reading: Reading, stage: Stage, mut take: impl FnMut(Piece) -> Result<()>) -> Result<()> {
        let (mut done, rows) = (0, self.rows()?);
        self.index.traverse(&self.members, reading).try_for_each(|piece| {
            let piece = piece?;
            done += piece.ids.len();
            take(piece).and_then(|()| self.progress.report(stage, done, rows))
        })
    }

    /// Hands `take`, in order, what `encode` makes of each run of pieces of about `bytes` bytes, given with its number. Several
    /// are encoded at once. Returns the number of rows.
    pub fn encode<T: Send>(
        &self,
        bytes: usize,
        encode: impl Fn(usize, &[Piece]) -> Result<T> + Sync,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<usize> {
        /// Each holds a run, and more would only wait for the reading.
        const MOST_THREADS: usize = 4;
        let stored: usize = self.members.iter().map(|member| member.part().vectors.len()).sum();
        let workers = Workers::new(0, MOST_THREADS.min(1 + 4 * stored / bytes))?;
        let (mut runs, mut filled, mut written, mut rows) = (Vec::<Vec<Piece>>::new(), bytes, 0, 0);
        let mut flush = |runs: &mut Vec<Vec<Piece>>| {
            let encoded = workers.map(0..runs.len(), 1, |run| encode(written + run.start, &runs[run.start]));
            written += runs.drain(..).len();
            encoded.into_iter().try_for_each(|run| take(run?))
        };
        self.each(self.reading.clone(), Stage::Writing, |piece| {
            if filled >= bytes {
                if runs.len() == workers.count() {
                    flush(&mut runs)?;
                }
                runs.push(Vec::new());
                filled = 0;
            }
            (filled, rows) = (filled + piece.bytes, rows + piece.ids.len());
            runs.last_mut().into_iter().zip([piece]).for_each(|(run, piece)| run.push(piece));
            Ok(())
        })?;
        flush(&mut runs).map(|()| rows)
    }

    /// The name of the column that holds `role`. One that is not that word gets a note.
    pub fn name_for(&self, role: &str, notes: &mut Vec<String>) -> String {
        let name = free_name(role, &self.taken);
        if name != role {
            notes.push(format!("a payload is named {role:?}, so read the file with --{role}-column {name}"));
        }
        name
    }
}

pub fn item_value(item: &Item) -> Value {
    match item {
        Item::Int(number) => Value::Int(*number),
        Item::Text(text) => text.as_str().into(),
    }
}

pub fn document_json(document: &Document) -> Json {
    match document {
        Document::Text(text) => text.as_str().into(),
        Document::Set(items) => items.iter().map(|item| item_value(item).to_tagged_json()).collect(),
    }
}
