//! What pandas says of a frame's index, in the metadata of a table.

use arrow_schema::Schema;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::types::{Result, ensure};

pub const KEY: &str = "pandas";

/// The levels of the index: each the name of a column, or the description of a range.
fn levels(schema: &Schema) -> Vec<Json> {
    #[derive(Deserialize)]
    struct Metadata {
        index_columns: Vec<Json>,
    }
    let metadata = schema.metadata().get(KEY).and_then(|text| serde_json::from_str::<Metadata>(text).ok());
    metadata.map_or(Vec::new(), |metadata| metadata.index_columns)
}

/// The columns that hold the index.
pub fn index_columns(schema: &Schema) -> Vec<String> {
    levels(schema).iter().filter_map(Json::as_str).map(str::to_owned).collect()
}

/// An index of evenly spaced integers, for which pandas writes no column.
#[derive(Debug, Clone, Deserialize)]
pub struct RangeIndex {
    pub name: String,
    start: i64,
    stop: i64,
    step: std::num::NonZeroI64,
}

impl RangeIndex {
    /// The table's, if it has a name that no column has. Without a name it only numbers the rows.
    pub fn of(schema: &Schema) -> Option<Self> {
        let range: RangeIndex = serde_json::from_value(levels(schema).pop()?).ok()?;
        schema.fields().iter().all(|field| *field.name() != range.name).then_some(range)
    }

    pub fn label(&self, row: u64) -> i128 {
        i128::from(self.start) + i128::from(row) * i128::from(self.step.get())
    }

    /// Tools that split or filter a table copy its metadata unchanged.
    pub fn check_length(&self, rows: u64) -> Result<()> {
        let (span, step) = (i128::from(self.stop) - i128::from(self.start), i128::from(self.step.get()));
        let labels = ((span + step - step.signum()) / step).max(0);
        ensure!(
            labels == rows.into(),
            "the pandas index {:?} was saved as a range of {labels} labels, but there are {rows} rows, so it is not \
             known which has which; make it a column with reset_index() before the table is split or filtered",
            self.name
        );
        Ok(())
    }

    /// The table's schema once the labels are a last column of their own.
    #[cfg(feature = "input")]
    pub fn stored_in(&self, schema: &Schema) -> Schema {
        use arrow_schema::{DataType, Field};
        let mut metadata = schema.metadata().clone();
        if let Some(Json::Object(mut frame)) = metadata.get(KEY).and_then(|text| serde_json::from_str(text).ok()) {
            frame.insert("index_columns".into(), serde_json::json!([self.name]));
            if let Some(Json::Array(columns)) = frame.get_mut("columns") {
                let (name, kind) = (&self.name, "int64");
                columns.push(serde_json::json!({
                    "name": name, "field_name": name, "pandas_type": kind, "numpy_type": kind, "metadata": null
                }));
            }
            metadata.insert(KEY.to_owned(), Json::Object(frame).to_string());
        }
        let labels = Field::new(&self.name, DataType::Int64, false).into();
        Schema::new_with_metadata(schema.fields().iter().cloned().chain([labels]).collect::<Vec<_>>(), metadata)
    }
}
