//! An index as a Parquet file. One pass finds the types of the columns, and a second writes them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::builder::OffsetBufferBuilder;
use arrow_array::{
    ArrayRef, FixedSizeBinaryArray, FixedSizeListArray, Float32Array, ListArray, RecordBatch, StringArray, UInt64Array,
};
use arrow_schema::{ArrowError, Field, Schema};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::schema::types::ColumnPath;

use super::column_type::ColumnType;
use super::{Export, Sink, document_json, item_value, unwritten};
use crate::io::table::choice::listed;
use crate::io::table::{JSON_TYPE, ROLE_KEY};
use crate::types::{Document, Id, Records, Result, RowKind, Stage, Value, bits};

/// A row group is held in memory, by the writer and by most readers.
const ROW_GROUP_BYTES: usize = 64 << 20;

pub fn properties() -> WriterPropertiesBuilder {
    WriterProperties::builder().set_compression(Compression::SNAPPY).set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
}

#[derive(Default)]
struct Types {
    has_text_ids: bool,
    has_texts: bool,
    has_sets: bool,
    items: ColumnType,
    payloads: Vec<ColumnType>,
    /// Whether each payload has a value that is not JSON of itself.
    has_plain: Vec<bool>,
}

impl Types {
    fn of(export: &Export) -> Result<Self> {
        let (count, has_text_ids) = (export.columns.len(), export.index.has_text_ids());
        let (payloads, has_plain) = (vec![ColumnType::Null; count], vec![false; count]);
        let mut types = Types { has_text_ids, payloads, has_plain, ..Types::default() };
        if count > 0 || export.kind == RowKind::Documents {
            export.batches(Stage::Reading, |records, payloads| {
                types.admit(records, payloads);
                Ok(())
            })?;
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
    fn arrays(&self, kind: RowKind, records: &Records, payloads: &[Vec<Value>]) -> Result<Vec<ArrayRef>, ArrowError> {
        let ids = records.ids.iter().flatten();
        let ids: ArrayRef = if self.has_text_ids {
            Arc::new(ids.map(Id::as_text).collect::<StringArray>())
        } else {
            Arc::new(ids.map(Id::as_int).collect::<UInt64Array>())
        };
        let payloads = self.payloads.iter().zip(payloads).map(|(own, values)| own.array(values));
        Ok([ids, self.rows(kind, records)?].into_iter().chain(payloads).collect())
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

pub(super) fn write(export: &mut Export, sink: &mut Sink) -> Result<()> {
    let (types, kind, dim) = (Types::of(export)?, export.kind, export.index.dim());
    let role = match kind {
        RowKind::Documents if types.has_sets && !types.has_texts => "set",
        RowKind::Documents => "text",
        RowKind::Bits => "bits",
        RowKind::Vectors => "vector",
    };
    let (id_name, row_name) = (export.name_for("id"), export.name_for(role));
    let payloads =
        export.columns.iter().zip(&types.payloads).map(|(name, &own)| (name, "payload", own == ColumnType::Json));
    let is_mixed = |&column: &usize| types.payloads[column] == ColumnType::Json && types.has_plain[column];
    let mixed: Vec<_> = (0..export.columns.len()).filter(is_mixed).map(|column| &export.columns[column]).collect();
    if !mixed.is_empty() {
        export.notes.push(format!("no one type holds the values of {}, so they are JSON texts", listed(mixed)));
    }

    let empty = types.arrays(kind, &Records::new(dim), &vec![Vec::new(); export.columns.len()]).map_err(unwritten)?;
    let columns = [(&id_name, "id", false), (&row_name, role, types.are_rows_json())].into_iter().chain(payloads);
    let fields = columns.zip(&empty).map(|((name, role, is_json), array)| {
        let extension = is_json.then_some([("ARROW:extension:name", JSON_TYPE), ("ARROW:extension:metadata", "")]);
        let metadata = [(ROLE_KEY, role)].into_iter().chain(extension.into_iter().flatten());
        let metadata: HashMap<String, String> = metadata.map(|(key, value)| (key.into(), value.into())).collect();
        Field::new(name, array.data_type().clone(), role == "payload").with_metadata(metadata)
    });
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));

    // The values of vectors rarely repeat.
    let values = ColumnPath::new(vec![row_name, "list".into(), "element".into()]);
    let properties = properties().set_column_dictionary_enabled(values, kind == RowKind::Documents).build();
    let mut writer = ArrowWriter::try_new(sink, schema.clone(), Some(properties)).map_err(unwritten)?;
    export.batches(Stage::Writing, |records, payloads| {
        let batch =
            types.arrays(kind, records, payloads).and_then(|arrays| RecordBatch::try_new(schema.clone(), arrays));
        writer.write(&batch.map_err(unwritten)?).map_err(unwritten)
    })?;
    writer.close().map(drop).map_err(unwritten)
}
