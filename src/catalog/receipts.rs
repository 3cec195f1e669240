//! What a store remembers of the transactions that had a key, so that one which comes again is not applied again.
//!
//! Only the writer reads them. They are committed with their transactions, so neither is ever there without the other.

use std::collections::{BTreeMap, HashMap};
use std::io;

use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, TableError, WriteTransaction};
use serde::{Deserialize, Serialize};

use crate::format::{decode_record, encode_record};
use crate::types::limits::MAX_KEYS_REMEMBERED;

/// By a number that rises with each receipt. A store that has never had one lacks the table.
const RECEIPTS: TableDefinition<'static, u64, &'static [u8]> = TableDefinition::new("receipts");

/// Tells one request to write from all others.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Request {
    pub key: [u8; 16],
    /// Its place among those with its key.
    pub sequence: u64,
    /// Of its content.
    pub digest: [u8; 8],
}

/// A request, and what its transaction did.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Receipt {
    pub request: Request,
    pub appended: usize,
    pub replaced: usize,
    pub deleted: usize,
    pub first_id: Option<u64>,
}

/// The last receipt of each of the keys that were used last.
#[derive(Default)]
pub struct Receipts {
    by_number: BTreeMap<u64, Receipt>,
    numbers: HashMap<[u8; 16], u64>,
    next: u64,
    /// The table has the receipts below this number, and also those that were `dropped` since.
    first_unsaved: u64,
    dropped: Vec<u64>,
}

impl Receipts {
    pub(super) fn read(database: &Database) -> Result<Self, redb::Error> {
        let mut receipts = Receipts::default();
        let table = match database.begin_read()?.open_table(RECEIPTS) {
            Err(TableError::TableDoesNotExist(_)) => return Ok(receipts),
            table => table?,
        };
        for row in table.iter()? {
            let (number, bytes) = row?;
            let receipt = decode_record(bytes.value()).filter(|_| number.value() < 1 << 63);
            let invalid = || io::Error::new(io::ErrorKind::InvalidData, "a receipt is not valid");
            (receipts.next, receipts.first_unsaved) = (number.value(), number.value().saturating_add(1));
            receipts.add(receipt.ok_or_else(invalid)?);
        }
        Ok(receipts)
    }

    pub fn get(&self, key: &[u8; 16]) -> Option<&Receipt> {
        self.by_number.get(self.numbers.get(key)?)
    }

    pub(super) fn add(&mut self, receipt: Receipt) {
        if let Some(earlier) = self.numbers.get(&receipt.request.key) {
            self.forget(*earlier);
        }
        if let Some(oldest) = self.by_number.keys().next().filter(|_| self.by_number.len() >= MAX_KEYS_REMEMBERED) {
            self.forget(*oldest);
        }
        self.numbers.insert(receipt.request.key, self.next);
        self.by_number.insert(self.next, receipt);
        self.next += 1;
    }

    fn forget(&mut self, number: u64) {
        if let Some(receipt) = self.by_number.remove(&number) {
            self.numbers.remove(&receipt.request.key);
            self.dropped.extend((number < self.first_unsaved).then_some(number));
        }
    }

    /// Writes what the table lacks, or to a new catalog, everything.
    pub(super) fn write(&self, transaction: &WriteTransaction, is_new: bool) -> Result<(), redb::Error> {
        if self.by_number.is_empty() {
            return Ok(());
        }
        let mut table = transaction.open_table(RECEIPTS)?;
        for number in &self.dropped {
            table.remove(number)?;
        }
        for (number, receipt) in self.by_number.range(if is_new { 0 } else { self.first_unsaved }..) {
            table.insert(number, &*encode_record(receipt))?;
        }
        Ok(())
    }

    /// Notes that the last [`Receipts::write`] was committed.
    pub(super) fn mark_saved(&mut self) {
        self.first_unsaved = self.next;
        self.dropped.clear();
    }
}
