//! What an index should hold: a plain list, which shares no code with the writers.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{Column, Committed, Document, Id, Index, Item, Metric, Records, Result, RowKind, Value};

pub const COLUMNS: [&str; 2] = ["count", "note"];

#[derive(Debug, Clone, PartialEq)]
pub struct Row {
    /// The vector, or the items of the set.
    pub values: Vec<f32>,
    /// Without nulls.
    pub payload: BTreeMap<String, Value>,
}

impl Row {
    /// Small whole numbers, so that distances tie. Some rows need a wider type than others, and some are zeros.
    pub fn new(seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let scale = [0.0, 1001.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0][(seed % 11) as usize];
        let values = (0..Row::DIM).map(|_| rng.random_range(1..9) as f32 * scale).collect();
        let cells = COLUMNS.map(str::to_owned).into_iter().zip([seed.into(), format!("row {seed}").into()]);
        Row { values, payload: cells.filter(|_| rng.random_range(0..3) == 0).collect() }
    }

    pub const DIM: usize = 5;

    pub fn document(&self) -> Document {
        Document::Set(self.values.iter().filter(|&&value| value > 0.0).map(|&value| Item::Int(value as i128)).collect())
    }

    /// `None` for a row that is never a neighbour.
    pub fn distance(&self, metric: Metric, query: &Row) -> Option<f64> {
        let dot =
            |a: &Row, b: &Row| a.values.iter().zip(&b.values).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>();
        let (own, theirs, both) = (dot(self, self), dot(query, query), dot(self, query));
        match metric {
            Metric::L2 => Some((own + theirs - 2.0 * both).sqrt()),
            Metric::Ip => Some(-both),
            Metric::Hamming => {
                let differ = |(&a, &b): (&f32, &f32)| f64::from((a as u8 ^ b as u8).count_ones());
                Some(self.values.iter().zip(&query.values).map(differ).sum())
            }
            _ if own == 0.0 => None,
            Metric::Cosine => Some(1.0 - both / (own * theirs).sqrt()),
            // The rows are sets.
            _ => {
                let set =
                    |row: &Row| row.values.iter().map(|&value| value as u32).collect::<std::collections::BTreeSet<_>>();
                Some(1.0 - (&set(self) & &set(query)).len() as f64 / (&set(self) | &set(query)).len() as f64)
            }
        }
    }
}

/// Rows for an index under `metric`, with only the columns that they use.
pub fn records(metric: Metric, rows: &[Row], ids: Option<Vec<Id>>) -> Records {
    let column =
        |name: &str| Column::new(name, rows.iter().map(|row| row.payload.get(name).cloned().unwrap_or_default()));
    let used = COLUMNS.into_iter().filter(|&name| rows.iter().any(|row| row.payload.contains_key(name)));
    let rest = Records { ids, payloads: used.map(column).collect(), ..Records::default() };
    match metric.row_kind() {
        RowKind::Documents => Records { documents: rows.iter().map(Row::document).collect(), ..rest },
        _ => Records { dim: Row::DIM, values: rows.iter().flat_map(|row| row.values.clone()).collect(), ..rest },
    }
}

#[derive(Debug, Clone)]
pub enum Change {
    Append(Vec<Row>, Option<Vec<Id>>),
    Upsert(Vec<Row>, Vec<Id>),
    /// Only the rows' payloads count.
    Update(Vec<Row>, Vec<Id>),
    Delete(Vec<Id>),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Model {
    /// In the order in which they came.
    pub rows: Vec<(Id, Row)>,
    pub next_id: u64,
}

impl Model {
    pub fn of(index: &Index) -> Result<Self> {
        let mut rows = Vec::new();
        index.records(|records| {
            for (at, id) in records.ids.iter().flatten().enumerate() {
                let values = match records.documents.get(at) {
                    Some(Document::Set(items)) if items.is_empty() => vec![0.0; Row::DIM],
                    Some(Document::Set(items)) => {
                        items.iter().map(|item| if let Item::Int(item) = item { *item as f32 } else { -1.0 }).collect()
                    }
                    _ => records.values[at * Row::DIM..][..Row::DIM].to_vec(),
                };
                let cells = records.payloads.iter().map(|column| (column.name.clone(), column.values[at].clone()));
                rows.push((id.clone(), Row { values, payload: cells.filter(|(_, value)| !value.is_null()).collect() }));
            }
            Ok(())
        })?;
        assert_eq!(rows.len(), index.len());
        Ok(Model { rows, next_id: index.next_id() })
    }

    pub fn get(&self, id: &Id) -> Option<&Row> {
        self.rows.iter().find(|(own, _)| own == id).map(|(_, row)| row)
    }

    fn remove(&mut self, id: &Id) -> bool {
        self.rows.extract_if(.., |(own, _)| own == id).count() > 0
    }

    /// The outcome of a transaction, unless it must be refused.
    pub fn after(&self, changes: &[Change]) -> Option<(Model, Committed)> {
        let (mut model, mut done) = (self.clone(), Committed::default());
        for change in changes {
            let (rows, ids) = match change {
                Change::Delete(ids) => {
                    done.deleted += ids.iter().filter(|id| model.remove(id)).count();
                    continue;
                }
                Change::Append(rows, Some(ids)) | Change::Upsert(rows, ids) | Change::Update(rows, ids) => {
                    (rows, ids.clone())
                }
                Change::Append(rows, None) => {
                    done.first_id = done.first_id.or(rows.first().map(|_| model.next_id));
                    (rows, (model.next_id..).take(rows.len()).map(Id::Int).collect())
                }
            };
            for (id, row) in ids.into_iter().zip(rows) {
                // A row keeps the values of the one that it replaces in the columns that its batch lacks.
                let mut row = row.clone();
                if let Change::Update(..) = change {
                    row.values = model.get(&id)?.values.clone();
                }
                let old = model.get(&id).into_iter().flat_map(|old| old.payload.clone());
                row.payload.extend(old.filter(|(name, _)| rows.iter().all(|row| !row.payload.contains_key(name))));
                match (model.remove(&id), change) {
                    (false, _) => done.appended += 1,
                    (true, Change::Upsert(..) | Change::Update(..)) => done.replaced += 1,
                    (true, _) => return None,
                }
                model.next_id = model.next_id.max(id.as_int().map_or(0, |id| id + 1));
                model.rows.push((id, row));
            }
        }
        Some((model, done))
    }
}
