//! Rows as Arrow batches. One pass finds the types of the columns, and a second makes them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::builder::OffsetBufferBuilder;
use arrow_array::{
    ArrayRef, FixedSizeBinaryArray, FixedSizeListArray, Float32Array, ListArray, RecordBatch, RecordBatchOptions,
    StringArray, UInt64Array,
};
use arrow_schema::{ArrowError, Field, Schema, SchemaRef};

use super::column_type::ColumnType;
use super::selection::{Selection, document_json, item_value, roles, unwritten};
use crate::index::{Piece, Reading};
use crate::io::table::choice::listed;
use crate::io::table::{JSON_TYPE, ROLE_KEY};
use crate::types::{Column, Document, Id, Records, Result, RowKind, Stage, Value, bits};

/// How a selection's rows become batches.
pub struct Batcher {
    pub schema: SchemaRef,
    types: Types,
}

#[derive(Default)]
struct Types {
    has_text_ids: bool,
    /// That of the rows, if they are written.
    kind: Option<RowKind>,
    has_texts: bool,
    has_sets: bool,
    items: ColumnType,
    payloads: Vec<ColumnType>,
    /// Whether each payload has a value that is not JSON of itself.
    has_plain: Vec<bool>,
}

fn field(name: String, role: &str, is_json: bool, array: &ArrayRef) -> Field {
    let extension = is_json.then_some([("ARROW:extension:name", JSON_TYPE), ("ARROW:extension:metadata", "")]);
    let metadata = [(ROLE_KEY, role)].into_iter().chain(extension.into_iter().flatten());
    let metadata: HashMap<String, String> = metadata.map(|(key, value)| (key.into(), value.into())).collect();
    Field::new(name, array.data_type().clone(), role == "payload").with_metadata(metadata)
}

/// Columns of equal length as an Arrow batch, each in the type that a [`Scan`](crate::Scan) of its values would have.
pub fn payload_batch(columns: &[Column]) -> Result<RecordBatch> {
    let typed = |Column { name, values }: &Column| {
        let mut own = ColumnType::Null;
        values.iter().for_each(|value| own.admit(value));
        let array = own.array(values);
        (field(name.clone(), "payload", own == ColumnType::Json, &array), array)
    };
    let (fields, arrays): (Vec<_>, _) = columns.iter().map(typed).unzip();
    let options = RecordBatchOptions::new().with_row_count(Some(columns.first().map_or(0, |first| first.values.len())));
    RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options).map_err(unwritten)
}

impl Batcher {
    pub fn of(selection: &Selection, notes: &mut Vec<String>) -> Result<Self> {
        let (types, names) = (Types::of(selection)?, &selection.reading.columns);
        let role = roles(selection.kind())[usize::from(types.has_sets && !types.has_texts)];
        let id = (selection.name_for("id", notes), "id", false);
        let row = types.kind.map(|_| (selection.name_for(role, notes), role, types.are_rows_json()));
        let payloads =
            names.iter().zip(&types.payloads).map(|(name, &own)| (name.clone(), "payload", own == ColumnType::Json));
        let is_mixed = |&column: &usize| types.payloads[column] == ColumnType::Json && types.has_plain[column];
        let mixed: Vec<_> = (0..names.len()).filter(is_mixed).map(|column| &names[column]).collect();
        if !mixed.is_empty() {
            notes.push(format!("no one type holds the values of {}, so they are JSON texts", listed(mixed)));
        }
        let rows = Records::new(selection.index.dim());
        let empty = types.arrays(&Piece { rows, payloads: vec![Vec::new(); names.len()], ..Piece::default() });
        let columns = [id].into_iter().chain(row).chain(payloads);
        let fields = columns
            .zip(empty.map_err(unwritten)?)
            .map(|((name, role, is_json), array)| field(name, role, is_json, &array));
        Ok(Batcher { schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())), types })
    }

    pub fn batch(&self, piece: &Piece) -> Result<RecordBatch> {
        self.types.arrays(piece).and_then(|arrays| RecordBatch::try_new(self.schema.clone(), arrays)).map_err(unwritten)
    }
}

impl Types {
    fn of(selection: &Selection) -> Result<Self> {
        let (Selection { index, reading, .. }, count) = (selection, selection.reading.columns.len());
        let mut types = Types {
            has_text_ids: index.has_text_ids(),
            kind: reading.has_rows.then(|| selection.kind()),
            payloads: vec![ColumnType::Null; count],
            has_plain: vec![false; count],
            ..Types::default()
        };
        let reading = Reading { has_rows: selection.has_documents(), is_in_order: false, ..reading.clone() };
        if count > 0 || reading.has_rows {
            selection.each(reading.clone(), Stage::Reading, |piece| {
                types.admit(&piece.rows, &piece.payloads);
                Ok(())
            })?;
        }
        // A filter that leaves a column without values should not take its type away, so some other rows lend theirs.
        if types.payloads.contains(&ColumnType::Null) {
            let sample = Reading { has_rows: false, is_strict: false, piece_rows: 1000, ..reading };
            let sample = index.traverse(&index.members_where(None)?, sample).next().transpose()?.unwrap_or_default();
            for (own, values) in types.payloads.iter_mut().zip(sample.payloads).filter(|it| *it.0 == ColumnType::Null) {
                values.iter().for_each(|value| own.admit(value));
            }
        }
        Ok(types)
    }

    fn admit(&mut self, records: &Records, payloads: &[Vec<Value>]) {
        for document in &records.documents {
            match document {
                Document::Text(_) => self.has_texts = true,
                Document::Set(items) => {
                    self.has_sets = true;
                    items.iter().for_each(|item| self.items.admit(&item_value(item)));
                }
            }
        }
        for ((own, has_plain), values) in self.payloads.iter_mut().zip(&mut self.has_plain).zip(payloads) {
            values.iter().for_each(|value| own.admit(value));
            *has_plain |= values.iter().any(|value| !matches!(value, Value::Null | Value::Json(_)));
        }
    }

    fn are_rows_json(&self) -> bool {
        self.has_sets && (self.has_texts || self.items == ColumnType::Json)
    }

    /// The ids, the rows, and the payloads.
    fn arrays(&self, Piece { ids, rows, payloads, .. }: &Piece) -> Result<Vec<ArrayRef>, ArrowError> {
        let ids: ArrayRef = if self.has_text_ids {
            Arc::new(ids.iter().map(Id::as_text).collect::<StringArray>())
        } else {
            Arc::new(ids.iter().map(Id::as_int).collect::<UInt64Array>())
        };
        let rows = self.kind.map(|kind| self.rows(kind, rows)).transpose()?;
        let payloads = self.payloads.iter().zip(payloads).map(|(own, values)| own.array(values));
        Ok([ids].into_iter().chain(rows).chain(payloads).collect())
    }

    fn rows(&self, kind: RowKind, records: &Records) -> Result<ArrayRef, ArrowError> {
        let element = |items: &ArrayRef| Arc::new(Field::new("element", items.data_type().clone(), true));
        if kind == RowKind::Bits {
            let bytes = bits::to_bytes(&records.values).into();
            return Ok(Arc::new(FixedSizeBinaryArray::try_new(records.dim as i32, bytes, None)?));
        }
        if kind == RowKind::Vectors {
            let values: ArrayRef = Arc::new(Float32Array::from(records.values.clone()));
            return Ok(Arc::new(FixedSizeListArray::try_new(element(&values), records.dim as i32, values, None)?));
        }
        if !self.has_sets || self.are_rows_json() {
            let text = |document: &Document| match document {
                Document::Text(text) if !self.has_sets => text.clone(),
                _ => document_json(document).to_string(),
            };
            return Ok(Arc::new(StringArray::from_iter_values(records.documents.iter().map(text))));
        }
        let (mut offsets, mut values) = (OffsetBufferBuilder::new(records.len()), Vec::new());
        for document in &records.documents {
            let items = if let Document::Set(items) = document { &items[..] } else { &[] };
            offsets.push_length(items.len());
            values.extend(items.iter().map(item_value));
        }
        let values = self.items.array(&values);
        Ok(Arc::new(ListArray::try_new(element(&values), offsets.finish(), values, None)?))
    }
}
