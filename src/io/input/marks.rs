//! The two columns that say of each row what it is a duplicate of.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, StringArray, UInt64Array};
use arrow_schema::{DataType, Field, Schema};

use crate::types::{Id, Result};

/// What is added to one row.
#[derive(Debug, Clone, PartialEq)]
pub struct Mark {
    /// The row that is kept in its place, unless it is kept itself.
    pub duplicate_of: Option<Id>,
    /// The rows in its group, the kept one included.
    pub group_size: usize,
}

impl Mark {
    /// The names of the columns.
    pub const COLUMNS: [&str; 2] = ["duplicate_of", "group_size"];
}

/// The marks of all rows.
#[derive(Clone, Copy)]
pub struct Marks<'a> {
    /// That of the row with a number.
    pub of: &'a (dyn Fn(usize) -> Result<Mark> + Sync),
    /// Whether any id is a string, so that all are written as such.
    pub has_text_ids: bool,
    /// The same for JSON alone, whose readers round integers above 2⁵³.
    pub has_large_ids: bool,
}

impl Marks<'_> {
    pub(super) fn added_to(&self, schema: &Schema) -> Schema {
        let id_type = if self.has_text_ids { DataType::Utf8 } else { DataType::UInt64 };
        let own = [Field::new(Mark::COLUMNS[0], id_type, true), Field::new(Mark::COLUMNS[1], DataType::Int64, false)];
        let fields: Vec<_> = schema.fields().iter().cloned().chain(own.map(Arc::new)).collect();
        Schema::new_with_metadata(fields, schema.metadata().clone())
    }

    pub(super) fn arrays(&self, rows: Range<usize>) -> Result<[ArrayRef; 2]> {
        let marks = rows.map(self.of).collect::<Result<Vec<Mark>>>()?;
        let ids = marks.iter().map(|mark| mark.duplicate_of.as_ref());
        let ids: ArrayRef = match self.has_text_ids {
            true => Arc::new(StringArray::from_iter(ids.map(|id| id.map(Id::to_string)))),
            false => Arc::new(UInt64Array::from_iter(ids.map(|id| id.and_then(Id::as_int)))),
        };
        Ok([ids, Arc::new(Int64Array::from_iter_values(marks.iter().map(|mark| mark.group_size as i64)))])
    }

    /// The members to put at the end of an object.
    pub(super) fn in_json(&self, row: usize) -> Result<String> {
        let (Mark { duplicate_of, group_size }, [id_name, size_name]) = ((self.of)(row)?, Mark::COLUMNS);
        let id = duplicate_of.map_or(serde_json::Value::Null, |id| match id.as_int() {
            Some(number) if !self.has_text_ids && !self.has_large_ids => number.into(),
            _ => id.to_string().into(),
        });
        Ok(format!(", \"{id_name}\": {id}, \"{size_name}\": {group_size}"))
    }

    /// The cells to put at the end of a row of a table.
    pub(super) fn in_cells(&self, row: usize, delimiter: char) -> Result<String> {
        let Mark { duplicate_of, group_size } = (self.of)(row)?;
        let mut id = duplicate_of.map_or(String::new(), |id| id.to_string());
        if id.contains([delimiter, '"', '\r', '\n']) {
            id = format!("\"{}\"", id.replace('"', "\"\""));
        }
        Ok(format!("{delimiter}{id}{delimiter}{group_size}"))
    }
}
