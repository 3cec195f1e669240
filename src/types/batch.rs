//! Rows with their ids and payloads, on the way into an index or out of one.

use serde::{Deserialize, Serialize};
use zerocopy::IntoBytes;

use super::limits::{MAX_COLUMNS, MAX_ID_BYTES, MAX_NAME_BYTES, MAX_PAYLOAD_BYTES};
use super::{Column, Content, Document, Id, Result, RowKind, Rows, Value, ensure};

/// Rows to add to an index, with what belongs to them.
///
/// ```
/// # use lshdb::{Batch, Column, Id, Rows};
/// let (ids, payloads) = (["north".into(), "east".into()], [Column::new("lang", ["en", "de"])]);
/// let batch = Batch::from(Rows::new(&[0.0, 1.0, 1.0, 0.0], 2)?).ids(&ids).payloads(&payloads);
/// # Ok::<(), lshdb::Error>(())
/// ```
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Batch<'a> {
    pub(crate) content: Content<'a>,
    pub(crate) ids: Option<&'a [Id]>,
    pub(crate) payloads: &'a [Column],
}

impl<'a, T: Into<Content<'a>>> From<T> for Batch<'a> {
    fn from(content: T) -> Self {
        Batch { content: content.into(), ids: None, payloads: &[] }
    }
}

impl<'a> Batch<'a> {
    /// Gives each row an id. Without ids, rows are numbered as they come.
    pub fn ids(self, ids: &'a [Id]) -> Self {
        Batch { ids: Some(ids), ..self }
    }

    /// Gives each row a payload. A column that a batch lacks is null in its rows.
    pub fn payloads(self, payloads: &'a [Column]) -> Self {
        Batch { payloads, ..self }
    }

    /// The vectors, texts or sets.
    pub fn content(&self) -> Content<'a> {
        self.content
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.content.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Refuses what no index of this kind and dimension could take. Errors count rows from `first_row`.
    pub(crate) fn check(&self, kind: RowKind, dim: usize, first_row: usize) -> Result<()> {
        self.content.check(kind, dim, first_row)?;
        let rows = self.len();
        if let Some(ids) = self.ids {
            ensure!(ids.len() == rows, "there are {rows} rows but {} ids", ids.len());
            for (bytes, row) in ids.iter().map(|id| id.as_text().map_or(1, str::len)).zip(first_row..) {
                ensure!(
                    (1..=MAX_ID_BYTES).contains(&bytes),
                    "the id of row {row} has {bytes} bytes; an id takes 1 to {MAX_ID_BYTES}"
                );
            }
        }
        ensure!(self.payloads.len() <= MAX_COLUMNS, "an index takes at most {MAX_COLUMNS} payload columns");
        for (i, Column { name, values }) in self.payloads.iter().enumerate() {
            ensure!(
                (1..=MAX_NAME_BYTES).contains(&name.len()),
                "a column's name takes 1 to {MAX_NAME_BYTES} bytes, not {}",
                name.len()
            );
            ensure!(self.payloads[..i].iter().all(|other| other.name != *name), "there are two columns named {name:?}");
            ensure!(values.len() == rows, "there are {rows} rows but {} values of {name:?}", values.len());
        }
        for row in (0..rows).filter(|_| !self.payloads.is_empty()) {
            let bytes: usize = self.payloads.iter().map(|column| column.values[row].size()).sum();
            ensure!(
                bytes <= MAX_PAYLOAD_BYTES,
                "the payload of row {} has {bytes} bytes; the most is {MAX_PAYLOAD_BYTES}",
                first_row + row
            );
        }
        Ok(())
    }
}

/// Adds to `names` those of `columns` that are new, unless that would make too many.
pub(crate) fn add_columns<'a>(names: &mut Vec<String>, columns: impl Iterator<Item = &'a String>) -> Result<()> {
    let new: Vec<String> = columns.filter(|name| !names.contains(name)).cloned().collect();
    ensure!(names.len() + new.len() <= MAX_COLUMNS, "an index takes at most {MAX_COLUMNS} payload columns");
    names.extend(new);
    Ok(())
}

/// A [`Batch`] that owns its content, as readers and exports make them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Records {
    /// The length of each row; 0 for texts and sets.
    pub dim: usize,
    /// The rows, one after another.
    #[serde(with = "as_bytes")]
    pub values: Vec<f32>,
    /// The texts or sets, in place of `values`.
    pub documents: Vec<Document>,
    /// One a row, if the rows have any.
    pub ids: Option<Vec<Id>>,
    /// The payload columns.
    pub payloads: Vec<Column>,
}

impl From<Batch<'_>> for Records {
    fn from(batch: Batch) -> Self {
        let (ids, mut payloads) = (batch.ids.map(<[Id]>::to_vec), batch.payloads.to_vec());
        // Records get stored, and the format knows only null.
        let values = payloads.iter_mut().flat_map(|column| &mut column.values);
        values.filter(|value| matches!(value, Value::Absent)).for_each(|value| *value = Value::Null);
        let rest = Records { ids, payloads, ..Records::default() };
        match batch.content {
            Content::Vectors(rows) => Records { dim: rows.dim(), values: rows.values().to_vec(), ..rest },
            Content::Documents(documents) => Records { documents: documents.to_vec(), ..rest },
        }
    }
}

impl Records {
    /// No rows yet.
    pub fn new(dim: usize) -> Self {
        Records { dim, ..Records::default() }
    }

    /// Views the records as a batch.
    pub fn batch(&self) -> Result<Batch<'_>> {
        let content = match Rows::new(&self.values, self.dim) {
            Err(_) if self.values.is_empty() => self.documents[..].into(),
            rows => rows?.into(),
        };
        Ok(Batch { content, ids: self.ids.as_deref(), payloads: &self.payloads })
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.documents.len() + self.values.chunks_exact(self.dim.max(1)).len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// About how much room they take.
    pub(crate) fn size(&self) -> usize {
        let ids = self.ids.iter().flatten().map(|id| id.as_text().map_or(8, str::len));
        let payloads = self.payloads.iter().flat_map(|column| &column.values).map(|value| 1 + value.size());
        self.values.as_bytes().len()
            + ids.chain(payloads).chain(self.documents.iter().map(Document::size)).sum::<usize>()
    }

    /// Keeps the rows whose number passes `keep`. The records must be a valid batch.
    pub fn retain(&mut self, keep: impl Fn(usize) -> bool) {
        fn retain<T>(items: &mut Vec<T>, per_row: usize, kept: &[bool]) {
            let mut flags = kept.iter().flat_map(|&is_kept| std::iter::repeat_n(is_kept, per_row));
            items.retain(|_| flags.next() == Some(true));
        }
        let kept: Vec<bool> = (0..self.len()).map(keep).collect();
        if kept.contains(&false) {
            retain(&mut self.values, self.dim, &kept);
            retain(&mut self.documents, 1, &kept);
            self.ids.iter_mut().for_each(|ids| retain(ids, 1, &kept));
            self.payloads.iter_mut().for_each(|column| retain(&mut column.values, 1, &kept));
        }
    }

    /// Adds the rows of `other`, which is of the same dimension, and has ids if these have.
    pub fn append(&mut self, other: Records) {
        if self.is_empty() && self.payloads.is_empty() {
            return *self = other;
        }
        let before = self.len();
        self.values.extend(other.values);
        self.documents.extend(other.documents);
        self.ids.iter_mut().zip(other.ids).for_each(|(ids, more)| ids.extend(more));
        for Column { name, values } in other.payloads {
            match self.payloads.iter_mut().find(|column| column.name == name) {
                Some(column) => column.values.extend(values),
                None => self.payloads.push(Column::new(name, std::iter::repeat_n(Value::Null, before).chain(values))),
            }
        }
        let rows = self.len();
        self.payloads.iter_mut().for_each(|column| column.values.resize(rows, Value::Null));
    }
}

/// Floats as one run of bytes, which is a copy where serde would make a call for each.
mod as_bytes {
    use serde::{Deserialize, Deserializer, Serializer};
    use zerocopy::IntoBytes;

    pub fn serialize<S: Serializer>(values: &[f32], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(values.as_bytes())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<f32>, D::Error> {
        Ok(<&[u8]>::deserialize(deserializer)?.as_chunks().0.iter().map(|&value| f32::from_le_bytes(value)).collect())
    }
}

impl Id {
    /// Refuses an id that is not of an index's kind, if it has one. Looking for 7 among strings would otherwise find
    /// nothing, silently.
    pub(crate) fn check_kind(&self, text_ids: Option<bool>) -> Result<()> {
        let kind = if text_ids == Some(true) { "strings" } else { "integers" };
        ensure!(
            text_ids.is_none_or(|is_text| is_text == self.as_text().is_some()),
            "the index's ids are {kind}, but {} is not",
            self.quoted()
        );
        Ok(())
    }
}
