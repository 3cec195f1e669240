//! Reading a published store.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use super::commit::{self, Commit, Content, Listing, Object, Value, hash};
use crate::catalog::read::as_listed;
use crate::catalog::tables::{Copied, Listed, Tables, damaged};
use crate::catalog::{State, StoredPart};
use crate::format::ENVELOPE_BYTES;
use crate::reader::Opened;
use crate::storage::Fetch;
use crate::storage::remote::Folder;
use crate::types::{Error, IoContext, Reporter, Result};

/// How often opening starts again because the commit has changed.
const MOST_TRIES: usize = 5;

/// One commit of a published store, and all that was fetched for it.
pub struct Replica {
    folder: Arc<Folder>,
    /// The first bytes of the commit, which hold its hash.
    start: Vec<u8>,
    bundles: Vec<(Object, Arc<[u8]>)>,
    parts: Vec<(Object, StoredPart)>,
}

impl Replica {
    pub fn open(url: &Path, fetch: Fetch, progress: &Reporter) -> Result<(Self, State)> {
        let folder = Arc::new(Folder::new(url, commit::NAME)?);
        Replica { folder, start: Vec::new(), bundles: Vec::new(), parts: Vec::new() }.latest(fetch, progress)
    }

    /// Its URL without secrets.
    pub fn shown(&self) -> &Path {
        &self.folder.shown
    }

    /// Whether the server still has this commit, and every file of it can still be read.
    pub fn is_current(&self) -> Result<bool> {
        let is_sound = self.parts.iter().all(|(_, part)| part.opened.file.check_unchanged().is_ok());
        Ok(is_sound && self.folder.read_start_of_head()? == self.start)
    }

    /// The commit that is there now. Whatever this one has of it is not fetched again.
    pub fn latest(&self, fetch: Fetch, progress: &Reporter) -> Result<(Self, State)> {
        let read = || {
            let missing = io::Error::new(ErrorKind::NotFound, "no store is published there");
            self.folder.read_head(commit::MOST_BYTES, progress)?.ok_or(missing).doing("fetch", self.shown())
        };
        let (mut head, mut tries) = (read()?, 0);
        loop {
            tries += 1;
            match self.load(&head.bytes, fetch, progress) {
                // A file may have been removed since the commit was read, or a reply may have been wrong.
                Err(error @ (Error::Corrupt { .. } | Error::Io { action: "fetch", .. })) if tries < MOST_TRIES => {
                    match read() {
                        Ok(latest) if latest.bytes != head.bytes => head = latest,
                        _ => return Err(error),
                    }
                }
                loaded => return loaded,
            }
        }
    }

    fn load(&self, head: &[u8], fetch: Fetch, progress: &Reporter) -> Result<(Self, State)> {
        let (_, Commit { listing, .. }) = Commit::decode(head, self.shown())?;
        let (bundles, mut parts) = (self.bundles_of(&listing, progress)?, Vec::new());
        let is_left_out = |(object, _): &&(Object, StoredPart)| listing.objects().all(|listed| listed != *object);
        self.parts.iter().filter(is_left_out).for_each(|(_, part)| part.opened.file.retire());
        let value = |(key, value): &(u64, Value)| match *value {
            Value::Inline(ref bytes) => (*key, bytes.clone()),
            Value::Bundled { bundle, start, bytes, .. } => (*key, bundles[bundle].1[start..][..bytes].to_vec()),
        };
        let tables: Tables = listing.tables.each_ref().map(|table| table.iter().map(value).collect());
        let state = Copied::of_tables(tables).decode(self.shown(), |listed| {
            let (object, part) = self.part(&listing, listed, fetch, progress)?;
            parts.push((object, part.clone()));
            Ok(Some(part))
        })?;
        if fetch.lazy.is_none() {
            self.folder.keep_copies_of(parts.iter().map(|(object, _)| object.name()))?;
        }
        let start = head[..head.len().min(ENVELOPE_BYTES)].to_vec();
        Ok((Replica { folder: self.folder.clone(), start, bundles, parts }, state))
    }

    fn bundles_of(&self, listing: &Listing, progress: &Reporter) -> Result<Vec<(Object, Arc<[u8]>)>> {
        let known =
            |object: Object| self.bundles.iter().find(|(own, _)| *own == object).map(|(_, bytes)| bytes.clone());
        let new = listing.bundles.iter().filter(|&&(object, _)| known(object).is_none());
        let new: Vec<_> = new.map(|(object, size)| (object.name(), *size)).collect();
        let mut fetched = self.folder.read(&new, progress)?.into_iter().map(Arc::from);
        let bundle = |&(object, size): &(Object, usize)| {
            let is_sound = |bytes: &Arc<[u8]>| bytes.len() == size && object.content == Content::Bundle(hash(bytes));
            let bytes = known(object).or_else(|| fetched.next()).filter(is_sound);
            Ok((object, bytes.ok_or_else(|| damaged(self.shown(), format!("{} fails its checksum", object.name())))?))
        };
        listing.bundles.iter().map(bundle).collect()
    }

    fn part(
        &self,
        listing: &Listing,
        listed: Listed,
        fetch: Fetch,
        progress: &Reporter,
    ) -> Result<(Object, StoredPart)> {
        let part = listing.parts.iter().find(|part| part.object.content == Content::Part(listed.name));
        let part = part.ok_or_else(|| damaged(self.shown(), format!("{} lacks {}", commit::NAME, listed.name)))?;
        let is_same = |(object, own): &&(Object, StoredPart)| {
            let file = &own.opened.file;
            *object == part.object && file.header.digest() == listed.digest && file.check_unchanged().is_ok()
        };
        if let Some(known) = self.parts.iter().find(is_same) {
            return Ok(known.clone());
        }
        let fetch = Fetch { pinned: Some(listed.digest), ..fetch };
        let file = self.folder.open(&part.object.name(), part.bytes as usize, &part.ends, fetch, progress);
        Ok((
            part.object,
            StoredPart { name: listed.name, opened: Opened::new(as_listed(self.shown(), listed, file)?)? },
        ))
    }
}
