use super::Format;
use crate::Index;
use crate::io::table::{Columns, IdType, Kind, Payloads};
use crate::types::{Error, Metric, Result};

/// How to read input files. Most need none of this.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The columns of a table. In HDF5 and safetensors, `vector` names the array.
    pub columns: Columns,
    /// In place of the format that a file's name or first bytes give.
    pub format: Option<Format>,
    /// What sets a table's cells apart, in place of what its first lines show.
    pub delimiter: Option<u8>,
    /// Whether a table starts with the names of its columns, in place of what its first lines show.
    pub header: Option<bool>,
    /// The encoding of text that has no byte order mark, as browsers name it; by default UTF-8.
    pub encoding: Option<String>,
    /// The rows are queries: an array with one axis is one of them, and an ann-benchmarks file gives `test`.
    pub are_queries: bool,
    /// Payloads that are text even where CSV has digits alone, as [`Index::text_columns`](crate::Index::text_columns)
    /// lists them for an append.
    pub text_payloads: Vec<String>,
    /// A member that a line of JSON lacks is [`Value::Absent`](crate::Value::Absent) and not null, as an upsert needs.
    pub marks_absent: bool,
    /// If given, [`Source::read_ahead`](super::Source::read_ahead) and a [`Keeper`](super::Keeper) work on up to this many
    /// threads; 0 is one a core.
    pub threads: Option<usize>,
    /// The memory of the job that reads, of which rows that are read ahead take an eighth. `None` is 1 GiB.
    pub memory: Option<usize>,
}

impl ReadOptions {
    /// Makes these the options for more rows of an index: with the payloads that it has, unless others are named.
    pub fn append_to(&mut self, index: &Index) -> Result<()> {
        self.append_to_any(index.metric(), index.has_text_ids(), index.columns()?, index.text_columns()?);
        Ok(())
    }

    /// The same for an index that is not at hand, by what it would answer.
    pub fn append_to_any(&mut self, metric: Metric, has_text_ids: bool, names: Vec<String>, text_columns: Vec<String>) {
        let columns = &mut self.columns;
        columns.kind = Some(metric.into());
        if columns.payloads == Payloads::None {
            columns.payloads = Payloads::Among(names);
        }
        // Ids and payloads that happen all to be digits still belong to columns of strings.
        columns.id_type = columns.id_type.or(has_text_ids.then_some(IdType::String));
        (self.text_payloads, self.marks_absent) = (text_columns, true);
    }

    /// As [`ReadOptions::append_to`], for a table of ids and payloads alone, to update the index's rows with.
    pub fn update_in(&mut self, index: &Index) -> Result<()> {
        self.append_to(index).map(|()| self.leave_out_rows())
    }

    /// Takes only ids and payloads.
    pub fn leave_out_rows(&mut self) {
        (self.columns.kind, self.columns.without_rows) = (Some(Kind::Documents), true);
    }

    /// A delimiter as a user writes it: one character, or `tab`.
    pub fn parse_delimiter(text: &str) -> Result<u8> {
        match text.as_bytes() {
            b"tab" | b"\\t" => Ok(b'\t'),
            &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
            _ => Err(Error::Input("a delimiter is one ASCII character, or tab".into())),
        }
    }
}
