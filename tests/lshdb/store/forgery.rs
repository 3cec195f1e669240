//! A journal or a receipt with any content, under checksums that hold, gives an error or an answer.

use std::fs;
use std::path::Path;

use lshdb::{Batch, Column, Error, Filter, Id, Index, Query, Result, Store};
use redb::{ReadableDatabase, ReadableTable, TableDefinition};

use super::damage::copy;
use super::{CATALOG, content};
use crate::support::{Data, Folder, l2, saving, unheard};

const JOURNAL: &str = "catalog.journal";
const FIRST_ENTRY: usize = 4096;
/// The largest integer, and one that is too long to be any.
const HUGE: [&[u8]; 2] = [&[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1], &[0xff; 11]];

fn table(name: &str) -> TableDefinition<'_, u64, &'static [u8]> {
    TableDefinition::new(name)
}

fn upsert(store: &Store, key: u8) -> Result<()> {
    let (rows, ids, columns) = (Data::gaussian(1, 2, key.into()), [Id::Int(key.into())], [Column::new("a", ["x"])]);
    let mut changes = store.transaction();
    changes.upsert(Batch::from(rows.rows()).ids(&ids).payloads(&columns))?;
    changes.delete(&[Id::Int(u64::from(key) - 1)]);
    changes.once(&[key], 1, b"");
    store.commit(changes).map(drop)
}

/// A journal, taken apart as `format-spec/store.md` describes it.
struct Journal {
    salt: Vec<u8>,
    base: u64,
    entries: Vec<Vec<u8>>,
}

impl Journal {
    /// That of `live`, whose entries each add a row, delete from a part and from an append, and have a receipt.
    /// The part loses too few rows to be merged.
    fn of_new_store(folder: &Folder) -> (Store, Journal) {
        let store = folder.writer("live", &Data::gaussian(30, 2, 1), true, l2());
        (1..5).for_each(|key| upsert(&store, key).unwrap());
        copy(&folder.path("live"), &folder.path("copy"));
        let catalog = redb::Database::open(folder.path("copy").join(CATALOG)).unwrap();
        let catalog = catalog.begin_read().unwrap();
        let salt = catalog.open_table(table("head")).unwrap().get(3).unwrap().unwrap().value().to_vec();
        let bytes = fs::read(folder.path("live").join(JOURNAL)).unwrap();
        let number = |at: usize| u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap()) as usize;
        let (mut entries, mut at) = (Vec::new(), FIRST_ENTRY);
        while at < FIRST_ENTRY + number(8) {
            entries.push(bytes[at + 8..][..number(at)].to_vec());
            at += 8 + number(at);
        }
        (store, Journal { salt, base: number(0) as u64, entries })
    }

    fn write(&self, store: &Path, entries: &[Vec<u8>]) {
        let checksum =
            |number: u64, bytes: &[u8]| crc32fast::hash(&[&self.salt, &number.to_le_bytes()[..], bytes].concat());
        let framed = |(entry, generation): (&Vec<u8>, u64)| {
            [&(entry.len() as u32).to_le_bytes()[..], &checksum(generation, entry).to_le_bytes(), entry].concat()
        };
        let body: Vec<u8> = entries.iter().zip(self.base + 1..).flat_map(framed).collect();
        let length = (body.len() as u64).to_le_bytes();
        let mut file = [&self.base.to_le_bytes()[..], &length, &checksum(self.base, &length).to_le_bytes()].concat();
        file.resize(FIRST_ENTRY, 0);
        fs::write(store.join(JOURNAL), [file, body].concat()).unwrap();
    }
}

/// Each byte changed or made a huge number, and every shorter length.
fn forgeries(sound: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    (0..sound.len()).flat_map(move |at| {
        let with = |bytes: &[u8]| [&sound[..at], bytes, &sound[at + 1..]].concat();
        let changed = [0, sound[at] ^ 1, sound[at].wrapping_add(2), 0x7f].map(|byte| with(&[byte]));
        changed.into_iter().chain(HUGE.map(with)).chain([sound[..at].to_vec()])
    })
}

fn read(path: &Path) -> Result<Index> {
    let index = Index::open(path)?;
    index.search(&[0.0, 1.0], &Query::nearest(20).filter(Filter::column("a").is_null()))?;
    content(&index).map(|_| index)
}

#[test]
fn a_forged_entry_gives_an_error_or_an_answer() {
    let folder = Folder::new();
    let ((_store, journal), path) = (Journal::of_new_store(&folder), folder.path("live"));
    let [first, last] = &journal.entries[..] else { panic!("{:?}", journal.entries) };
    let sound = content(&read(&path).unwrap()).unwrap();
    journal.write(&path, &journal.entries);
    assert_eq!(content(&read(&path).unwrap()).unwrap(), sound);

    let (mut refused, mut answered) = (0, 0);
    for (number, forged) in forgeries(first).enumerate() {
        journal.write(&path, &[forged, last.clone()]);
        match read(&path) {
            Err(Error::Corrupt { .. }) => refused += 1,
            Err(_) => {}
            Ok(_) => answered += 1,
        }
        // Writing is slow, because it syncs.
        if number % 23 == 0 {
            let killed = folder.path(&format!("killed-{number}"));
            copy(&path, &killed);
            let _ = lshdb::salvage(&killed, folder.path("salvaged.lsh"), &saving(true), unheard);
            let _ = Store::open(&killed).and_then(|store| upsert(&store, 6).and_then(|()| store.compact(false)));
        }
    }
    assert!(refused > 100 && answered > 50, "{refused} {answered}");

    // These delete from a unit that is not there yet, and delete a row twice.
    for entries in [vec![last.clone(), first.clone()], vec![first.clone(), first.clone()], vec![Vec::new()]] {
        journal.write(&path, &entries);
        assert!(matches!(read(&path), Err(Error::Corrupt { .. })));
    }
}

#[test]
fn a_forged_receipt_is_refused_by_the_writer_and_costs_no_row() {
    let (folder, receipts) = (Folder::new(), table("receipts"));
    let (store, path) = (Journal::of_new_store(&folder).0, folder.path("live"));
    let sound = content(&store.index().unwrap()).unwrap();
    drop(store);
    let catalog = fs::read(path.join(CATALOG)).unwrap();
    type Forge = fn(&[u8]) -> Vec<u8>;
    let cases: [(u64, Forge); 4] = [
        (0, |_| Vec::new()),
        (0, |receipt| [receipt, &[0]].concat()),
        (0, |receipt| [&receipt[..16], HUGE[1], &receipt[17..]].concat()),
        (u64::MAX, <[u8]>::to_vec),
    ];
    for (number, forge) in cases {
        fs::write(path.join(CATALOG), &catalog).unwrap();
        let database = redb::Database::open(path.join(CATALOG)).unwrap();
        let transaction = database.begin_write().unwrap();
        let mut table = transaction.open_table(receipts).unwrap();
        let forged = forge(table.first().unwrap().unwrap().1.value());
        table.insert(number, &*forged).unwrap();
        drop(table);
        transaction.commit().unwrap();
        drop(database);
        assert!(matches!(Store::open(&path), Err(Error::Corrupt { .. })));
        assert_eq!(content(&read(&path).unwrap()).unwrap(), sound);
    }
}
