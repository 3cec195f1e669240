//! A delete by condition is a step of a transaction, and is judged at the commit.

use std::collections::BTreeMap;

use lshdb::{Batch, Column, Filter, Id, Store};
use rand::{RngExt, SeedableRng};

use super::{content, ids};
use crate::support::{Data, Folder, l2};

fn colour_is(colour: u64) -> Filter {
    Filter::sql(&format!("colour = {colour}"), &[]).unwrap()
}

#[test]
fn conditions_among_upserts_and_deletes_do_what_the_steps_would_do_one_by_one() {
    let (mut rng, row) = (rand_chacha::ChaCha8Rng::seed_from_u64(1), Data::gaussian(1, 4, 1));
    for is_store in [true, false] {
        let folder = Folder::new();
        let (store, mut colours) = (folder.writer("a", &Data::gaussian(0, 4, 1), is_store, l2()), BTreeMap::new());
        for _ in 0..25 {
            let (mut transaction, mut deleted) = (store.transaction(), 0);
            for _ in 0..8 {
                let (id, colour, before) = (rng.random_range(0..8), rng.random_range(0..3), colours.len());
                match rng.random_range(0..6) {
                    0 => {
                        transaction.delete_where(&colour_is(colour));
                        colours.retain(|_, own| *own != colour);
                    }
                    1 => {
                        transaction.delete(&[Id::Int(id)]);
                        colours.remove(&id);
                    }
                    _ => {
                        let payloads = [Column::new("colour", vec![colour])];
                        transaction.upsert(Batch::from(row.rows()).ids(&[Id::Int(id)]).payloads(&payloads)).unwrap();
                        colours.insert(id, colour);
                    }
                }
                deleted += before.saturating_sub(colours.len());
            }
            assert_eq!(store.commit(transaction).unwrap().deleted, deleted);
            let mut found = content(&store.index().unwrap()).unwrap().0;
            found.sort();
            assert_eq!(found, colours.keys().copied().map(Id::Int).collect::<Vec<_>>());
        }
    }
}

#[test]
fn a_condition_sees_numbered_rows_that_wait_on_the_disk() {
    let (folder, rows) = (Folder::new(), Data::gaussian(400, 4096, 1));
    let store = Store::create(folder.path("live"), 4096, &l2()).unwrap();
    let mut transaction = store.transaction();
    for colour in [1, 1, 1, 1, 2] {
        transaction.append(Batch::from(rows.rows()).payloads(&[Column::new("colour", vec![colour; 400])])).unwrap();
    }
    transaction.delete_where(&colour_is(1));
    assert_eq!(store.commit(transaction).unwrap().deleted, 1600);
    assert!(content(&store.index().unwrap()).unwrap() == (ids(1600..2000), rows.values));
    assert_eq!(store.delete_where(&colour_is(2)).unwrap().deleted, 400);
}
