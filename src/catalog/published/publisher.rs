//! Sending a store's last commit to a server: first the files that are new, and then the commit, by a conditional write.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::commit::{self, Commit, CommitId, Content, Listing, Object, Part, Value, hash};
use super::note::{Attempt, Note};
use crate::catalog::tables::{self, unreadable};
use crate::catalog::{State, StoredPart, Unit};
use crate::storage::remote::Folder;
use crate::storage::{Directory, Head, ScratchWatch, read_unchanged};
use crate::types::{Error, Reporter, Result, ensure, is_url, without_secrets};

/// Values go in the commit, and so are sent again with each, until there are this many bytes of them.
const MOST_INLINE: usize = 8 << 10;
/// A shorter value takes no less room as a reference to a bundle.
const LEAST_BUNDLED: usize = 64;

/// How to publish a store.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct PublishOptions {
    /// Replace what is at the URL even if another publisher put it there, or it is a later commit. Any file
    /// that the server has lost is sent again.
    pub force: bool,
    /// How long files stay on the server after a commit has left them out, for replicas that have not moved on. An
    /// hour by default.
    pub keep: Duration,
}

impl Default for PublishOptions {
    fn default() -> Self {
        PublishOptions { force: false, keep: Duration::from_secs(3600) }
    }
}

/// What publishing did.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Publication {
    /// The rows that replicas now find.
    pub rows: usize,
    /// The files that were sent, the commit included. None are if the server had this commit already.
    pub sent_files: usize,
    /// Their size.
    pub sent_bytes: u64,
    /// The files of earlier commits that were removed.
    pub removed_files: usize,
}

pub fn publish(
    directory: Arc<dyn Directory>,
    state: &State,
    url: &Path,
    options: &PublishOptions,
    progress: &Reporter,
) -> Result<Publication> {
    ensure!(is_url(url), "{} is not an s3:// or https:// URL; a local copy is made by unpack", without_secrets(url));
    let (folder, mut note) = (Folder::new(url, commit::NAME)?, Note::open(directory.clone())?);
    let conflict = |problem| Error::Conflict { path: folder.shown.clone(), problem };
    let head = folder.read_head(commit::MOST_BYTES, progress)?;
    let (base, old) = match head.as_ref().map(|head| Commit::decode(&head.bytes, &folder.shown)) {
        Some(Ok((id, commit))) => (Some(id), commit),
        // The time is above the number of any commit that was there.
        Some(Err(Error::Corrupt { .. })) if options.force => (None, Commit { sequence: now(), ..Commit::default() }),
        Some(Err(error)) => return Err(error),
        None => (None, Commit::default()),
    };
    if let Some(problem) =
        head.as_ref().filter(|_| !options.force).and_then(|head| objection(head, base, &old, state, &note))
    {
        return Err(conflict(problem));
    }

    let ((listing, bundle), sequence) = (list(state, &old, options.force, directory.path())?, old.sequence + 1);
    let is_over = |&(_, since): &(Object, u64)| Duration::from_secs(now().saturating_sub(since)) >= options.keep;
    let (expired, mut retired): (Vec<_>, Vec<_>) = old.retired.iter().copied().partition(is_over);
    let mut done = Publication { rows: state.units.iter().map(Unit::live_rows).sum(), ..Publication::default() };
    if listing.has_content_of(&old.listing) && expired.is_empty() && !options.force {
        return Ok(done);
    }
    let gone = folder.remove(expired.iter().map(|(object, _)| object.name()).collect(), progress)?;
    done.removed_files = gone.iter().filter(|&&is_gone| is_gone).count();
    retired.extend(expired.iter().zip(gone).filter(|&(_, is_gone)| !is_gone).map(|(left, _)| left));

    let attempt = Attempt { id: None, base, new: listing.objects().filter(|it| it.sequence == sequence).collect() };
    if !attempt.new.is_empty() {
        note.add(attempt.clone())?;
    }
    // By force, the files that the server should have already are looked for too.
    let is_due = |object: &Object| object.sequence == sequence || options.force;
    let parts: Vec<_> = listing.parts.iter().zip(state.parts()).filter(|(part, _)| is_due(&part.object)).collect();
    folder.expect_to_send(parts.iter().map(|(part, _)| part.bytes as usize).sum::<usize>() + bundle.len())?;
    for (part, stored) in parts {
        done.count(send_part(&folder, part.object.name(), stored, progress)?, part.bytes);
    }
    if let Some((object, size)) = listing.bundles.last().filter(|(object, _)| is_due(object)) {
        done.count(folder.send(&object.name(), bundle, progress)?, *size as u64);
    }

    // Their time starts only now, however long the sending took.
    for object in old.listing.objects().chain(note.strays(base)) {
        let is_listed = listing.objects().chain(retired.iter().map(|&(object, _)| object)).any(|own| own == object);
        retired.extend((!is_listed).then_some((object, now())));
    }
    let (id, bytes) = Commit { sequence, nonce: uuid::Uuid::new_v4().into_bytes(), listing, retired }.encode();
    note.add(Attempt { id: Some(id), ..attempt })?;
    done.count(true, bytes.len() as u64);
    match folder.replace_head(bytes, head.as_ref(), progress) {
        Err(Error::Exists { .. }) => return Err(conflict("was written by another publisher meanwhile")),
        replaced => replaced?,
    }
    log::info!("published {} rows at {}, in {} bytes", done.rows, folder.shown.display(), done.sent_bytes);
    Ok(done)
}

impl Publication {
    fn count(&mut self, is_sent: bool, bytes: u64) {
        self.sent_files += usize::from(is_sent);
        self.sent_bytes += if is_sent { bytes } else { 0 };
    }
}

/// The Unix time.
fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// Why the commit on the server must not be replaced, if there is a reason.
fn objection(head: &Head, base: Option<CommitId>, old: &Commit, state: &State, note: &Note) -> Option<&'static str> {
    let is_same_store = old.listing.identity == state.identity;
    if !base.is_some_and(|base| note.has_made(base)) {
        Some(if is_same_store { "was last published from another copy of this store" } else { "holds another store" })
    } else if is_same_store && old.listing.generation > state.counters.generation {
        Some("has a later commit of this store")
    } else {
        head.tag
            .is_none()
            .then_some("is on a server that gives no strong ETag, so two publishers could undo each other")
    }
}

/// Damage is not passed on: the part is checked first, and is taken back if it could not be read while it was sent.
fn send_part(folder: &Folder, name: String, part: &StoredPart, progress: &Reporter) -> Result<bool> {
    let file = &part.opened.file;
    part.opened.verify(progress)?;
    let send = || Ok(folder.send_file(&name, file, progress));
    let sent = ScratchWatch::start().run(|| read_unchanged(std::iter::once(file), send));
    sent.inspect_err(|_| _ = folder.remove(vec![name.clone()], &Reporter::default()))?
}

/// The listing that follows `old`, and the bytes of its new bundle, if it has one. `is_afresh` trusts no old bundle.
fn list(state: &State, old: &Commit, is_afresh: bool, directory: &Path) -> Result<(Listing, Vec<u8>)> {
    let new = |content| Object { content, sequence: old.sequence + 1 };
    let part = |stored: &StoredPart| {
        let (content, file) = (Content::Part(stored.name), &stored.opened.file);
        let object = old.listing.objects().find(|object| object.content == content).unwrap_or(new(content));
        Ok(Part { object, bytes: file.bytes(), ends: file.ends()? })
    };
    let parts = state.parts().map(part).collect::<Result<_>>()?;
    let tables = tables::of_state(state).map_err(|error| unreadable(directory, error))?;

    // Each value that the server has serves once, since those of a commit may not overlap.
    let mut sent: HashMap<_, Vec<_>> = HashMap::new();
    for (_, value) in old.listing.tables.iter().flatten().rev().filter(|_| !is_afresh) {
        if let Value::Bundled { bundle, start, hash, .. } = *value {
            sent.entry(hash).or_default().push((old.listing.bundles[bundle], start));
        }
    }
    let mut bundles = Vec::new();
    let mut refer = |bytes: Vec<u8>| {
        let hash = hash(&bytes);
        let Some((bundle, start)) = sent.get_mut(&hash).and_then(Vec::pop) else { return Value::Inline(bytes) };
        let number = bundles.iter().position(|own| *own == bundle).unwrap_or(bundles.len());
        bundles.extend((number == bundles.len()).then_some(bundle));
        Value::Bundled { bundle: number, start, bytes: bytes.len(), hash }
    };
    let mut tables = tables.map(|table| table.into_iter().map(|(key, bytes)| (key, refer(bytes))).collect::<Vec<_>>());

    let is_loose = |value: &Value| matches!(value, Value::Inline(bytes) if bytes.len() >= LEAST_BUNDLED);
    let size = |value: &Value| if let Value::Inline(bytes) = value { bytes.len() } else { 0 };
    let loose: Vec<&mut Value> =
        tables.iter_mut().flatten().map(|(_, value)| value).filter(|it| is_loose(it)).collect();
    let mut bundle = Vec::new();
    if loose.iter().map(|value| size(value)).sum::<usize>() > MOST_INLINE {
        for value in loose {
            let Value::Inline(bytes) = value else { continue };
            let placed =
                Value::Bundled { bundle: bundles.len(), start: bundle.len(), bytes: bytes.len(), hash: hash(bytes) };
            bundle.append(bytes);
            *value = placed;
        }
        bundles.push((new(Content::Bundle(hash(&bundle))), bundle.len()));
    }
    Ok((Listing { identity: state.identity, generation: state.counters.generation, tables, bundles, parts }, bundle))
}
