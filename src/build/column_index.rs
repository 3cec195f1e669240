//! Making the index of a column.
//!
//! Pieces of the column are each grouped by key in memory, and one external sort brings the groups of a key together.
//! The result depends on neither the size of the pieces nor the number of threads.

use std::collections::HashMap;
use std::hash::BuildHasher;

use xxhash_rust::xxh3::xxh3_64_with_seed;
use zerocopy::IntoBytes;

use crate::format::column_index::{
    BLOCK_KEYS, Place, Summary, append_key, bitmap_bytes, code_bytes, takes_bitmap, takes_codes,
};
use crate::format::column_key::{self, Class, ITEM, Key};
use crate::format::{decode_value, encode_record};
use crate::storage::spill::{Item, Job, Room, Sorted, Spill, frame, frames};
use crate::types::{Position, Result, Value, grouped, json_text};

/// A list with more items is no list of labels, and nor is one with more than a few that holds fractions or lists.
const MOST_ITEMS: usize = 1024;
const MOST_ITEMS_OF_ANY_TYPE: usize = 16;
/// The keys within a larger list or record would not fit the smallest budget.
const MOST_JSON_BYTES: usize = 64 << 10;
/// The most that grouping holds for each byte of a piece's values, and for each of its rows.
const MEMORY_PER_BYTE: usize = 64;

/// Hands `take` each key of a value. `key` is its path, and is left as it was.
fn keys_of(value: &Value, key: &mut Vec<u8>, take: &mut impl FnMut(&[u8])) {
    let path = key.len();
    let json = if let Value::Json(json) = value { &json[..] } else { "" };
    if json.len() > MOST_JSON_BYTES {
        return take(&[Class::Other as u8]);
    }
    let items: Option<Vec<Value>> =
        json_text::items(json).map(|items| items.take(MOST_ITEMS + 1).map(Value::from_token).collect());
    let is_label = |item: &Value| !matches!(item, Value::Float(_) | Value::Json(_));
    let are_labels = |items: &[Value]| items.len() <= MOST_ITEMS && items.iter().all(is_label);
    if let Some(items) = items.filter(|items| items.len() <= MOST_ITEMS_OF_ANY_TYPE || are_labels(items)) {
        key.push(Class::List as u8);
        take(key);
        for item in &items {
            key.truncate(path);
            key.push(ITEM);
            column_key::push_value(item, key);
            take(key);
        }
    } else if path == 0 || !value.is_null() {
        column_key::push_value(value, key);
        take(key);
    }
    let mut members: Vec<_> = json_text::members(json).collect();
    // Of two members with one name, the last counts.
    members.reverse();
    members.sort_by(|a, b| a.0.cmp(&b.0));
    members.dedup_by(|a, b| a.0 == b.0);
    for (name, token) in members {
        key.truncate(path);
        if column_key::push_name(&name, key) {
            keys_of(&Value::from_token(token), key, take);
        }
    }
    key.truncate(path);
}

/// The keys of a piece, each with its number.
#[derive(Default)]
struct Distinct {
    /// By a hash of the key. Should two keys share it, the later one takes the next seed.
    numbers: HashMap<u64, u32, AlreadyHashed>,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

#[derive(Default, Clone, Copy)]
struct AlreadyHashed(u64);

impl BuildHasher for AlreadyHashed {
    type Hasher = Self;

    fn build_hasher(&self) -> Self {
        *self
    }
}

impl std::hash::Hasher for AlreadyHashed {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.first_chunk().map_or(0, |&hash| u64::from_ne_bytes(hash));
    }
}

impl Distinct {
    fn key(&self, number: usize) -> &[u8] {
        &self.bytes[number.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[number]]
    }

    fn number(&mut self, key: &[u8], mut seed: u64) -> u32 {
        loop {
            let next = self.ends.len() as u32;
            let number = *self.numbers.entry(xxh3_64_with_seed(key, seed)).or_insert(next);
            if number == next {
                self.bytes.extend(key);
                self.ends.push(self.bytes.len());
            }
            if self.key(number as usize) == key {
                return number;
            }
            seed = seed.wrapping_add(1);
        }
    }
}

/// A frame for each key of the rows from `first` on: the key, and then its positions.
fn group(values: &[&[u8]], first: Position, seed: u64) -> Vec<u8> {
    let (mut distinct, mut key, mut entries) = (Distinct::default(), Vec::new(), Vec::new());
    for (bytes, position) in values.iter().zip(first..) {
        let value = decode_value(bytes).unwrap_or_default();
        keys_of(&value, &mut key, &mut |key| entries.push((distinct.number(key, seed), position)));
    }
    let order = grouped(distinct.ends.len(), entries.len(), |entry| entries[entry].0);
    let mut out = Vec::new();
    for same in order.chunk_by(|&a, &b| entries[a as usize].0 == entries[b as usize].0) {
        let (number, first) = entries[same[0] as usize];
        frame(&mut out, |out| {
            // Escaped so that no key is the start of another, and followed by what orders the groups of one key.
            for &byte in distinct.key(number as usize) {
                if byte < 2 { out.extend([1, byte + 1]) } else { out.push(byte) }
            }
            out.push(0);
            out.extend(first.to_be_bytes());
            let positions = same.iter().map(|&entry| entries[entry as usize].1);
            let mut last = first;
            out.extend(positions.filter(|&at| std::mem::replace(&mut last, at) != at).flat_map(Position::to_le_bytes));
        });
    }
    out
}

/// A frame of [`group`] as an item whose tag is the length of its escaped key.
fn item(bytes: &[u8]) -> Item<'_> {
    let len = bytes.iter().position(|&byte| byte == 0).unwrap_or(0);
    let key = u64::from_be_bytes(std::array::from_fn(|i| if i < len { bytes[i] } else { 0 }));
    Item { key, bytes, tag: len as u32 }
}

/// The sorted groups, a key at a time.
#[derive(Clone)]
struct Keys<'a, I: Iterator<Item = Item<'a>>> {
    items: std::iter::Peekable<I>,
    key: Vec<u8>,
    /// The positions in each of the key's groups.
    groups: Vec<&'a [u8]>,
}

impl<'a, I: Iterator<Item = Item<'a>>> Keys<'a, I> {
    /// Moves to the next key. Returns false if there is none.
    fn advance(&mut self) -> bool {
        let split = |item: Item<'a>| item.bytes.split_at(item.tag as usize + 1);
        let Some((escaped, first)) = self.items.next().map(split) else { return false };
        self.groups.clear();
        self.groups.push(first);
        while let Some(item) = self.items.next_if(|&item| split(item).0 == escaped) {
            self.groups.push(split(item).1);
        }
        self.key.clear();
        let mut bytes = escaped[..escaped.len() - 1].iter().copied();
        while let Some(byte) = bytes.next() {
            self.key.push(if byte == 1 { bytes.next().map_or(0, |next| next.wrapping_sub(1)) } else { byte });
        }
        true
    }

    fn count(&self) -> usize {
        self.groups.iter().map(|group| group.len() / 4).sum()
    }

    fn positions(&self) -> impl Iterator<Item = usize> {
        let read = |(i, &bytes)| if i == 0 { Position::from_be_bytes(bytes) } else { Position::from_le_bytes(bytes) };
        self.groups.iter().flat_map(move |group| group.as_chunks().0.iter().enumerate().map(read)).map(|at| at as usize)
    }
}

/// Hands `out` the index of a column of `rows` rows, a piece at a time. `groups` are those of [`group_all`].
pub fn encode(groups: Spill, rows: usize, job: &Job, out: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    groups.drain(|groups| {
        encode_sorted(&Sorted::new(job.room, job.workers, frames(groups).map(item))?, rows, job.room, out)
    })
}

fn encode_sorted(sorted: &Sorted, rows: usize, room: &Room, mut out: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let start = Keys { items: sorted.iter().peekable(), key: Vec::new(), groups: Vec::new() };

    let mut summary = Summary { times_sort_as_text: true, ..Summary::default() };
    let [mut bitmaps, mut block_ends, mut blocks] = std::array::from_fn(|_| Spill::new(room));
    let (mut keys, mut before, mut lists) = (start.clone(), Vec::new(), Vec::<u8>::new());
    // For each field whose rows have one key each: its first code, its keys, and the rows that have one.
    let mut field = (0, 0, 0);
    while keys.advance() {
        let (code, count, path) = (summary.keys, keys.count(), column_key::path_of(&keys.key));
        if code > 0 && path != column_key::path_of(&before) {
            summary.coded.extend(takes_codes(field.1, field.2, rows).then_some((field.0, field.1)));
            field = (code, 0, 0);
        }
        if !column_key::is_items(path) {
            field = (field.0, field.1 + 1, field.2 + count);
        }
        if keys.key[path.len()] == Class::TimeText as u8 && before.starts_with(&keys.key[..=path.len()]) {
            let [a, b] = [&before, &keys.key].map(|key| Key { class: Class::TimeText, bytes: &key[path.len() + 1..] });
            summary.times_sort_as_text &= a.text() < b.text();
        }
        let listed = if takes_bitmap(count, rows) { 0 } else { count };
        if listed == 0 {
            summary.bitmaps.push((code, count));
            write_bitmap(keys.positions(), rows, &mut bitmaps)?;
        } else {
            for position in keys.positions() {
                lists.extend((position as Position).to_le_bytes());
                if lists.len() >= 64 << 10 {
                    out(&lists)?;
                    lists.clear();
                }
            }
        }
        if code.is_multiple_of(BLOCK_KEYS) {
            block_ends.append(&(blocks.len() as u64))?;
            blocks.make_room()?;
        }
        append_key(Place { code, listed: summary.listed }, &before, &keys.key, listed, blocks.buffer());
        (summary.keys, summary.listed) = (code + 1, summary.listed + listed);
        before.clone_from(&keys.key);
    }
    summary.coded.extend(takes_codes(field.1, field.2, rows).then_some((field.0, field.1)));
    block_ends.append(&(blocks.len() as u64))?;

    out(&lists)?;
    bitmaps.drain(&mut out)?;
    write_codes(start, &summary, rows, room.bytes() / 8, &mut out)?;
    block_ends.drain(&mut out)?;
    blocks.drain(&mut out)?;
    let summary = encode_record(&summary);
    out(&summary)?;
    out((summary.len() as u32).as_bytes())
}

/// Groups the encoded values of a column, which come by position. `go_on` may stop it.
pub fn group_all<'a>(
    values: impl Iterator<Item = &'a [u8]>,
    &Job { room, workers, .. }: &Job,
    go_on: impl Fn() -> Result<()>,
) -> Result<Spill> {
    /// The keys of a piece of this size stay in the cache.
    const PIECE_BYTES: usize = 1 << 20;
    let piece_bytes = (room.bytes() / 4 / MEMORY_PER_BYTE / workers.count()).min(PIECE_BYTES);
    // It decides no byte of the index, and keeps values that were chosen to collide from slowing the build.
    let seed = std::hash::RandomState::new().hash_one(0);
    let (mut values, mut groups, mut next) = (values.peekable(), Spill::new(room), 0);
    while values.peek().is_some() {
        let mut pieces = Vec::new();
        while pieces.len() < workers.count() && values.peek().is_some() {
            let (mut piece, mut bytes) = (Vec::new(), 0);
            while let Some(value) = values.next_if(|_| bytes <= piece_bytes) {
                piece.push(value);
                bytes += value.len() + 4;
            }
            next += piece.len();
            pieces.push(((next - piece.len()) as Position, piece));
        }
        let framed = workers.map(0..pieces.len(), 1, |one| group(&pieces[one.start].1, pieces[one.start].0, seed));
        framed.iter().try_for_each(|frames| groups.append(&frames[..]))?;
        go_on()?;
    }
    Ok(groups)
}

fn write_bitmap(positions: impl Iterator<Item = usize>, rows: usize, out: &mut Spill) -> Result<()> {
    let mut positions = positions.peekable();
    (0..bitmap_bytes(rows) / 8).try_for_each(|word| {
        let own = std::iter::from_fn(|| positions.next_if(|position| position / 64 == word));
        out.append(&own.fold(0u64, |bits, position| bits | 1 << (position % 64)))
    })
}

/// Writes the code of each row in the fields that have them, as many rows at a time as fit `memory`.
fn write_codes<'a>(
    mut keys: Keys<'a, impl Iterator<Item = Item<'a>> + Clone>,
    summary: &Summary,
    rows: usize,
    memory: usize,
    mut out: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut passed = 0;
    for &(first, count) in &summary.coded {
        (passed..first).for_each(|_| _ = keys.advance());
        let (width, start) = (code_bytes(count), keys.clone());
        for window in (0..rows).step_by(memory / width).map(|start| start..rows.min(start + memory / width)) {
            let mut codes = vec![0; window.len() * width];
            keys = start.clone();
            for code in 1..=count as u32 {
                keys.advance();
                for at in keys.positions().filter(|at| window.contains(at)).map(|at| at - window.start) {
                    codes[at * width..][..width].iter_mut().zip(code.to_le_bytes()).for_each(|(out, byte)| *out = byte);
                }
            }
            out(&codes)?;
        }
        passed = first + count;
    }
    Ok(())
}
