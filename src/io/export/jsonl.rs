//! Rows as JSON Lines.

use std::io::{self, Write};

use serde_json::Value as Json;

use super::selection::{Selection, document_json, roles, unwritten};
use crate::index::{Piece, Reading};
use crate::types::{Document, Result, RowKind, bits};

/// How a selection's rows become lines.
pub struct Lines {
    kind: RowKind,
    are_ids_text: bool,
    /// The keys, as JSON: of the id, of the row if it is written, and of each payload.
    id: String,
    row: Option<String>,
    payloads: Vec<String>,
}

/// The word for the selection's rows.
fn role(selection: &Selection) -> Result<&'static str> {
    let roles = roles(selection.kind());
    let reading = Reading { columns: Vec::new(), is_in_order: false, piece_rows: 256, ..Reading::default() };
    let mut has_sets = false;
    for piece in selection.index.traverse(&selection.members, reading).take_while(|_| selection.has_documents()) {
        if piece?.rows.documents.iter().any(|document| matches!(document, Document::Text(_))) {
            return Ok(roles[0]);
        }
        has_sets = true;
    }
    Ok(roles[usize::from(has_sets)])
}

impl Lines {
    pub fn of(selection: &Selection, notes: &mut Vec<String>) -> Result<Self> {
        let quoted = |name: &String| Json::from(&**name).to_string();
        let (index, role) = (&selection.index, role(selection)?);
        let id = quoted(&selection.name_for("id", notes));
        let row = selection.reading.has_rows.then(|| quoted(&selection.name_for(role, notes)));
        let are_ids_text = !index.has_text_ids() && index.next_id() > (1 << 53) + 1;
        if are_ids_text {
            notes.push("JSON cannot carry ids above 2⁵³, so all are strings; read them with --id-type integer".into());
        }
        let payloads = selection.reading.columns.iter().map(quoted).collect();
        Ok(Lines { kind: selection.kind(), are_ids_text, id, row, payloads })
    }

    pub fn encode(&self, pieces: &[Piece]) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        for piece in pieces {
            (0..piece.ids.len()).try_for_each(|row| self.line(piece, row, &mut out)).map_err(unwritten)?;
        }
        Ok(out)
    }

    fn line(&self, Piece { ids, rows, payloads, .. }: &Piece, row: usize, out: &mut Vec<u8>) -> io::Result<()> {
        let id =
            ids[row].as_int().filter(|_| !self.are_ids_text).map_or_else(|| ids[row].to_string().into(), Json::from);
        write!(out, "{{{}:{id}", self.id)?;
        if let Some(name) = &self.row {
            write!(out, ",{name}:")?;
            let values = || &rows.values[row * rows.dim..][..rows.dim];
            match rows.documents.get(row) {
                Some(document) => serde_json::to_writer(&mut *out, &document_json(document))?,
                None if self.kind == RowKind::Bits => write!(out, "\"{}\"", hex::encode(bits::to_bytes(values())))?,
                None => serde_json::to_writer(&mut *out, values())?,
            }
        }
        for (name, values) in self.payloads.iter().zip(payloads) {
            write!(out, ",{name}:{}", values[row].to_tagged_json())?;
        }
        writeln!(out, "}}")
    }
}
