//! A store's state as rows of redb's tables, and back. Keys are integers and values are bytes, because redb's other
//! encodings have changed between its versions.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::journal::{self, Journaled, Salt};
use super::names::JOURNAL;
use super::{Content, Counters, PartName, Receipts, State, StoredPart, Unit, Unsealed};
use crate::build::Blueprint;
use crate::format::{Digest, VERSION, decode_record, encode_record};
use crate::storage::Directory;
use crate::types::{Damage, Error, Records, Result};

type Table = TableDefinition<'static, u64, &'static [u8]>;
const HEAD: Table = TableDefinition::new("head");
/// By age.
const UNITS: Table = TableDefinition::new("units");
const DELETED: Table = TableDefinition::new("deleted");

/// The keys of the head table.
const FORMAT: u64 = 0;
const SETTINGS: u64 = 1;
const COUNTERS: u64 = 2;
const SALT: u64 = 3;
/// The version of the format that has journals. An earlier reader would overlook their commits.
const JOURNALED: u32 = 2;
const MAGIC: [u8; 8] = *b"lshstore";

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Listed {
    pub name: PartName,
    pub digest: Digest,
}

impl From<&StoredPart> for Listed {
    fn from(part: &StoredPart) -> Self {
        Listed { name: part.name, digest: part.opened.file.header.digest() }
    }
}

#[derive(Serialize, Deserialize)]
enum Stored<'a> {
    Part(Listed),
    Unsealed(Cow<'a, Records>),
}

/// Writes what differs from `old`, or everything if there is none.
fn write(
    transaction: &WriteTransaction,
    old: Option<&State>,
    new: &State,
    journal: Option<&Salt>,
) -> Result<(), redb::Error> {
    let mut head = transaction.open_table(HEAD)?;
    let version = new.blueprint.recipe.format_version().max(journal.map_or(0, |_| JOURNALED));
    head.insert(FORMAT, &*encode_record(&(MAGIC, version)))?;
    match journal {
        Some(salt) => drop(head.insert(SALT, &salt[..])?),
        None => drop(head.remove(SALT)?),
    }
    if old.is_none() {
        head.insert(SETTINGS, &*encode_record(&(new.identity, &*new.blueprint)))?;
    }
    head.insert(COUNTERS, &*encode_record(&(&new.counters, new.queries.as_ref().map(Listed::from))))?;

    let (mut units, mut deleted) = (transaction.open_table(UNITS)?, transaction.open_table(DELETED)?);
    let mut gone: BTreeMap<u64, &Unit> = old.iter().flat_map(|old| &old.units).map(|unit| (unit.age, unit)).collect();
    debug_assert!(new.units.is_sorted_by(|older, newer| older.age < newer.age), "ages are the keys of the tables");
    for unit in &new.units {
        debug_assert!(unit.age <= new.counters.generation);
        debug_assert!(unit.tombstones.rows.max().is_none_or(|last| (last as usize) < unit.rows()));
        let before = gone.remove(&unit.age);
        if before.is_none_or(|before| !before.content.is_same(&unit.content)) {
            let stored = match &unit.content {
                Content::Part(part) => Stored::Part(part.into()),
                Content::Unsealed(unsealed) => Stored::Unsealed(Cow::Borrowed(&unsealed.records)),
            };
            units.insert(unit.age, &*encode_record(&stored))?;
        }
        if before.map_or(!unit.tombstones.rows.is_empty(), |before| !Arc::ptr_eq(&before.tombstones, &unit.tombstones))
        {
            let mut bytes = Vec::new();
            unit.tombstones.rows.serialize_into(&mut bytes)?;
            deleted.insert(unit.age, &*bytes)?;
        }
    }
    for age in gone.into_keys() {
        units.remove(age)?;
        deleted.remove(age)?;
    }
    Ok(())
}

/// A copy of a catalog's tables, so that the database can be let go of at once.
pub type Tables = [BTreeMap<u64, Vec<u8>>; 3];

/// The tables, and the journal that they list.
#[derive(PartialEq)]
pub struct Copied {
    tables: Tables,
    pub journal: Journaled,
}

pub fn copy(database: &impl ReadableDatabase) -> Result<Tables, redb::Error> {
    let transaction = database.begin_read()?;
    let all = |table: Table| -> Result<_, redb::Error> {
        let table = transaction.open_table(table)?;
        table.iter()?.map(|row| Ok(row.map(|(key, value)| (key.value(), value.value().to_vec()))?)).collect()
    };
    Ok([all(HEAD)?, all(UNITS)?, all(DELETED)?])
}

/// The tables that a catalog of this state would have.
pub fn of_state(state: &State) -> Result<Tables, redb::Error> {
    let database = Database::builder().create_with_backend(redb::backends::InMemoryBackend::new())?;
    commit(&database, None, state, None, &Receipts::default()).and_then(|()| copy(&database))
}

pub fn damaged(directory: &Path, problem: impl ToString) -> Error {
    Error::Corrupt { path: directory.to_owned(), damage: Damage::Catalog { problem: problem.to_string() } }
}

/// What redb's failure to open or read a catalog means.
pub fn unreadable(directory: &Path, error: redb::Error) -> Error {
    match error {
        redb::Error::Io(source)
            if !matches!(source.kind(), io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof) =>
        {
            Error::Io { action: "open", path: directory.join(super::CATALOG), source }
        }
        redb::Error::DatabaseAlreadyOpen | redb::Error::LockProtocolMismatch => {
            Error::Locked { path: directory.to_owned(), holder: "another program".to_owned() }
        }
        _ => damaged(directory, error),
    }
}

/// Whether an append is one that a store of this blueprint could have taken.
fn is_batch(records: &Records, Blueprint { recipe, dim, .. }: &Blueprint) -> bool {
    records.ids.is_some() && records.batch().is_ok_and(|batch| batch.check(recipe.metric.row_kind(), *dim, 0).is_ok())
}

impl Copied {
    /// Reads the journal that the tables list. What is wrong with the tables themselves is left to [`Copied::decode`].
    pub fn new(tables: Tables, directory: &dyn Directory) -> Result<Self> {
        let head = &tables[0];
        let salt = head.get(&SALT).and_then(|salt| Salt::try_from(&salt[..]).ok());
        let counters = head.get(&COUNTERS).and_then(|bytes| decode_record::<(Counters, Option<Listed>)>(bytes));
        let read =
            |(salt, (counters, _)): (Salt, (Counters, _))| Journaled::read(directory, &salt, counters.generation);
        Ok(Copied { journal: salt.zip(counters).map(read).transpose()?.unwrap_or_default(), tables })
    }

    /// Tables that hold every commit.
    pub fn of_tables(tables: Tables) -> Self {
        Copied { tables, journal: Journaled::default() }
    }

    pub fn lists_journal(&self) -> bool {
        self.tables[0].contains_key(&SALT)
    }

    /// Refuses a journal that is not whole.
    pub fn check_journal(&self, directory: &Path) -> Result<()> {
        self.journal.problem.map_or(Ok(()), |problem| Err(damaged(directory, format!("{JOURNAL} {problem}"))))
    }

    /// The state that the journal's intact entries make of that of the tables.
    pub fn replay(&self, directory: &Path, mut state: State) -> Result<State> {
        let is_left_out = |age: &&u64| state.position_of(**age).is_none();
        let left_out: Vec<u64> = self.tables[1].keys().filter(is_left_out).copied().collect();
        for entry in &self.journal.entries {
            let change = journal::decode(entry).filter(|change| match &change.added {
                Some(Content::Unsealed(unsealed)) => is_batch(&unsealed.records, &state.blueprint),
                _ => true,
            });
            let applied = change.and_then(|mut change| {
                change.deleted.retain(|(age, _)| !left_out.contains(age));
                state.apply(&change)
            });
            applied.ok_or_else(|| damaged(directory, format!("an entry of {JOURNAL} is not valid")))?;
        }
        Ok(state)
    }

    /// The state that the tables hold. `open` opens a part that they list, or has it left out.
    pub fn decode(
        &self,
        directory: &Path,
        mut open: impl FnMut(Listed) -> Result<Option<StoredPart>>,
    ) -> Result<State> {
        let [head, units, deleted] = &self.tables;
        let invalid = |what: &str| damaged(directory, format!("{what} missing or not valid"));
        let field = |key| head.get(&key).map_or(&[][..], Vec::as_slice);
        match decode_record::<([u8; 8], u32)>(field(FORMAT)) {
            Some((MAGIC, 1..=VERSION)) => {}
            Some((MAGIC, needed @ 1..)) => {
                return Err(Error::Unsupported { path: directory.to_owned(), needed, supported: VERSION });
            }
            _ => return Err(invalid("its mark is")),
        }
        if head.get(&SALT).is_some_and(|salt| salt.len() != size_of::<Salt>()) {
            return Err(invalid("the salt of its journal is"));
        }
        let settings =
            decode_record(field(SETTINGS)).filter(|(_, blueprint): &(_, Blueprint)| blueprint.check().is_ok());
        let (identity, blueprint) = settings.ok_or_else(|| invalid("its settings are"))?;
        let counters = decode_record::<(Counters, Option<Listed>)>(field(COUNTERS));
        let is_sane = |(counters, _): &(Counters, _)| {
            counters.generation < 1 << 63 && units.keys().all(|&age| age <= counters.generation)
        };
        let (counters, queries) = counters.filter(is_sane).ok_or_else(|| invalid("its counters are"))?;

        let mut open = |listed: Listed| {
            let Some(part) = open(listed)? else { return Ok(None) };
            let manifest = &part.opened.part.manifest;
            let fits = manifest.dim == blueprint.dim && manifest.metric() == blueprint.recipe.metric;
            if fits { Ok(Some(part)) } else { Err(invalid("the entry of a part is")) }
        };
        let mut unit = |(&age, bytes): (&u64, &Vec<u8>)| {
            let content = match decode_record(bytes) {
                Some(Stored::Part(listed)) => match open(listed)? {
                    Some(part) => Content::Part(part),
                    None => return Ok(None),
                },
                Some(Stored::Unsealed(records)) if is_batch(&records, &blueprint) => {
                    Content::Unsealed(Unsealed::new(records.into_owned()))
                }
                _ => return Err(invalid("an append is")),
            };
            let unit = Unit::new(age, content);
            let rows = deleted
                .get(&age)
                .map_or(Some(RoaringBitmap::new()), |bytes| RoaringBitmap::deserialize_from(&bytes[..]).ok());
            let rows = rows.filter(|rows| rows.max().is_none_or(|last| (last as usize) < unit.rows()));
            let rows = rows.ok_or_else(|| invalid("a list of deleted rows is"))?;
            Ok(Some(Unit { tombstones: Arc::new(rows.into()), ..unit }))
        };
        let units = units.iter().map(&mut unit).filter_map(Result::transpose).collect::<Result<_>>()?;
        let queries = queries.map(open).transpose()?.flatten();
        Ok(State { identity, blueprint: Arc::new(blueprint), counters, units, queries })
    }
}

pub fn io_error(error: impl Into<redb::Error>) -> io::Error {
    match error.into() {
        redb::Error::Io(source) => source,
        error => io::Error::other(error),
    }
}

/// redb keeps two commits, and one byte without a checksum says which is the newer. The empty commit makes them
/// equal, so that damage to that byte loses nothing.
pub fn commit(
    database: &Database,
    old: Option<&State>,
    new: &State,
    journal: Option<&Salt>,
    receipts: &Receipts,
) -> Result<(), redb::Error> {
    let transaction = database.begin_write()?;
    write(&transaction, old, new, journal)?;
    receipts.write(&transaction, old.is_none())?;
    transaction.commit()?;
    Ok(database.begin_write()?.commit()?)
}
