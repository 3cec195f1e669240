//! A table's rows, one at a time, gathered into records.

use super::cells::{self, Cell, Ids, Vectors};
use super::{Choice, Holds, IdType};
use crate::types::{Column, Document, Records, Value};

/// One row of a table, whose cells are asked for by column number.
pub trait Row {
    fn value(&self, column: usize) -> Cell<Value>;

    /// Adds a whole vector.
    fn vector(&self, column: usize, vectors: &mut Vectors) -> Cell<()>;

    /// Adds one dimension.
    fn number(&self, column: usize, vectors: &mut Vectors) -> Cell<()>;

    fn set(&self, column: usize) -> Cell<Document>;

    fn bits(&self, column: usize, vectors: &mut Vectors) -> Cell<()> {
        vectors.push_bits(&self.value(column)?)
    }

    fn id(&self, column: usize) -> Cell<Value> {
        self.value(column)
    }

    fn text(&self, column: usize) -> Cell<Document> {
        self.value(column).and_then(cells::text)
    }
}

#[derive(Debug)]
pub struct Assembler {
    pub choice: Choice,
    pub vectors: Vectors,
    /// Over all batches.
    pub rows: u64,
    /// Those that have not been taken.
    pub waiting: usize,
    ids: Ids,
    records: Records,
}

impl Assembler {
    pub fn new(choice: Choice, id_type: Option<IdType>) -> Self {
        let dim = match &choice.holds {
            Holds::Vectors(_) | Holds::Bits(_) => None,
            Holds::Dimensions(columns) => Some(columns.len()),
            Holds::Texts(_) | Holds::Sets(_) | Holds::Nothing => Some(0),
        };
        let (ids, records) = (Ids::new(id_type), Records::default());
        Assembler { choice, vectors: Vectors::of_dim(dim), rows: 0, waiting: 0, ids, records }
    }

    /// A problem names its column, and leaves the assembler of no further use.
    pub fn add(&mut self, row: &impl Row) -> Cell<()> {
        let Assembler { choice, vectors, ids, records, waiting, .. } = self;
        let at = |column: usize| {
            let name = &choice.names[column];
            move |problem| format!("column {name:?}: {problem}")
        };
        if let Some(column) = choice.id {
            records.ids.get_or_insert_default().push(row.id(column).and_then(|id| ids.make(id)).map_err(at(column))?);
        }
        match choice.holds {
            Holds::Vectors(column) => row.vector(column, vectors).map_err(at(column))?,
            Holds::Bits(column) => row.bits(column, vectors).map_err(at(column))?,
            Holds::Dimensions(ref columns) => {
                columns.iter().try_for_each(|&column| row.number(column, vectors).map_err(at(column)))?;
                vectors.end_row()?;
            }
            Holds::Texts(column) => records.documents.push(row.text(column).map_err(at(column))?),
            Holds::Sets(column) => records.documents.push(row.set(column).map_err(at(column))?),
            Holds::Nothing => records.documents.push("".into()),
        }
        for (place, &column) in choice.payloads.iter().enumerate() {
            // JSON Lines may bring a new column in any row.
            if place == records.payloads.len() {
                records.payloads.push(Column::new(&choice.names[column], vec![Value::Null; *waiting]));
            }
            records.payloads[place].values.push(row.value(column).map_err(at(column))?);
        }
        (self.rows, self.waiting) = (self.rows + 1, self.waiting + 1);
        Ok(())
    }

    /// Whether it is time to take a batch, even if the rows were short as text: an empty cell takes room here too.
    pub fn is_full(&self) -> bool {
        const MOST_VALUES: usize = 1 << 19;
        self.waiting * (2 + self.choice.payloads.len()) >= MOST_VALUES
    }

    pub fn take(&mut self) -> Records {
        let mut records = std::mem::take(&mut self.records);
        if std::mem::take(&mut self.waiting) == 0 {
            let empty = |&column: &usize| Column { name: self.choice.names[column].clone(), values: Vec::new() };
            records.payloads = self.choice.payloads.iter().map(empty).collect();
            records.ids = self.choice.id.map(|_| Vec::new());
        }
        Records { dim: self.vectors.dim.unwrap_or(0), values: self.vectors.take(), ..records }
    }
}
