//! Fetching a file into the cache.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::{FutureExt, TryStreamExt};
use zerocopy::IntoBytes;

use super::cache::Entry;
use super::location::Location;
use super::transport::Backoff;
use crate::format::{ENVELOPE_BYTES, Header};
use crate::storage::fetch::Verify;
use crate::storage::{Cached, Fetch, File, Io, Lock, Place, Sealed};
use crate::types::{Error, IoContext, Reporter, Result, Stage};

/// Bytes are written as a build writes them, so that the page cache can keep huge pages.
const CHUNK: usize = 2 << 20;
/// How often a download starts again because the file was replaced.
const MOST_RESTARTS: usize = 4;

/// The copy that `entry` has of the file at `location`, if there is one that is current: it is the one that is pinned,
/// or has the header that the server's file has. That is asked for only if it is not `header` already.
fn current_copy(
    (location, entry): (&Location, &Entry),
    Fetch { io, pinned, cached, .. }: Fetch,
    header: &mut Option<Vec<u8>>,
    progress: &Reporter,
) -> Result<Option<Sealed>> {
    let cache = &*entry.directory;
    let copies = if cached == Cached::Ignored { Vec::new() } else { entry.copies() };
    let copies: Vec<_> = copies.iter().filter_map(|copy| Sealed::open(cache, copy, io).ok()).collect();
    let is_pinned = |copy: &Sealed| pinned == Some(copy.header.digest());
    if header.is_none() && !copies.is_empty() && !copies.iter().any(is_pinned) {
        *header = Some(location.wait_for_header(progress)?.bytes);
    }
    let is_current = |copy: &Sealed| is_pinned(copy) || header.as_deref() == Some(copy.header.as_bytes());
    for copy in copies.into_iter().filter(is_current) {
        match if cached == Cached::Verified { copy.verify(progress) } else { Ok(()) } {
            Ok(()) => return Ok(Some(copy)),
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            // Otherwise an open that does not verify could still choose it.
            Err(_) => _ = copy.source.path().file_name().map(|name| cache.remove(name.as_ref())),
        }
    }
    Ok(None)
}

/// The whole of the file at `location`, from `entry` or else by way of it.
pub fn download(location: &Location, entry: &Entry, fetch: Fetch, progress: &Reporter) -> Result<Sealed> {
    let (Fetch { io, cached, verify, .. }, mut header) = (fetch, None);
    let (cache, mut lock) = (&*entry.directory, None);
    loop {
        if let Some(copy) = current_copy((location, entry), fetch, &mut header, progress)? {
            return Ok(copy);
        }
        if lock.is_some() {
            break;
        }
        // Another process may be fetching it, or have just done so. That is why the copies are looked at again.
        let place = entry.shared("lock");
        lock = match Lock::take(place.clone(), None, &place.path()) {
            Err(Error::Locked { .. }) => {
                std::thread::sleep(Duration::from_millis(50));
                progress.report(Stage::Transferring, 0, 1)?;
                None
            }
            lock => Some(lock?),
        };
    }
    let (partial, copy) = (entry.shared("partial"), entry.own("lsh"));
    log::info!("downloading {}", location.shown.display());
    Download::open(location, &partial, cached != Cached::Ignored)?.finish(verify, progress)?;
    cache.rename(&partial.name, &copy, true).doing("write", &cache.path_of(&copy))?;
    entry.remove_oldest_copies();
    Sealed::open(cache, &copy, io)
}

/// The start of one version of a file: `written` bytes on the disk, and then `buffer`.
struct Download<'a> {
    location: &'a Location,
    place: &'a Place,
    file: Arc<dyn File>,
    written: usize,
    buffer: Vec<u8>,
    /// The first bytes, up to a header's worth. They name the version.
    header: Vec<u8>,
    /// Whether the bytes came in more than one reply.
    is_resumed: bool,
    restarts: usize,
}

enum Failure {
    Server(io::Error),
    Disk(io::Error),
}

impl<'a> Download<'a> {
    /// With `resume`, goes on from what an earlier process left at `place`.
    fn open(location: &'a Location, place: &'a Place, resume: bool) -> Result<Self> {
        let path = &place.path();
        let file: Arc<dyn File> = place.directory.open_or_create(&place.name).doing("write", path)?.into();
        if !resume {
            file.cut(0).doing("write", path)?;
        }
        // At least a byte is left to ask for, since S3 has no empty ranges.
        let written = (file.stamp().doing("read", path)?.bytes as usize).saturating_sub(1) / CHUNK * CHUNK;
        let mut header = vec![0; written.min(ENVELOPE_BYTES)];
        file.read_at(0, &mut header).doing("read", path)?;
        Ok(Download { location, place, file, written, buffer: Vec::new(), header, is_resumed: false, restarts: 0 })
    }

    /// Leaves the whole file, verified and durable. If the server fails or the user stops it, what has come stays for
    /// the next try.
    fn finish(mut self, verify: Verify, progress: &Reporter) -> Result<()> {
        let mut outcome = self.receive_and_verify(verify, progress);
        // The file may have been replaced just after its header was compared, or a crash may have spoilt the start.
        if self.is_resumed && matches!(outcome, Err(Error::Corrupt { .. })) {
            self.start_again();
            outcome = self.receive_and_verify(verify, progress);
        }
        let can_resume = matches!(outcome, Err(Error::Interrupted | Error::Io { action: "fetch", .. }));
        if outcome.is_err() && !(can_resume && self.written > 0) {
            let _ = self.place.directory.remove(&self.place.name);
        }
        outcome
    }

    fn receive_and_verify(&mut self, verify: Verify, progress: &Reporter) -> Result<()> {
        let location = self.location;
        location.wait(progress, self.receive().boxed())?;
        self.file.write_at(self.written as u64, &self.buffer).doing("write", &self.place.path())?;
        self.file.cut(self.received() as u64).doing("write", &self.place.path())?;
        verify(Sealed::of(self.file.clone(), &location.shown, Io::Pread)?, progress)?;
        self.file.sync().doing("sync", &self.place.path())
    }

    fn received(&self) -> usize {
        self.written + self.buffer.len()
    }

    fn start_again(&mut self) {
        (self.written, self.is_resumed) = (0, false);
        self.buffer.clear();
        self.header.clear();
    }

    /// Asks for the rest as often as it takes, so long as the tries get further.
    async fn receive(&mut self) -> Result<()> {
        let (mut backoff, mut furthest) = (Backoff::brief(), (self.restarts, self.received()));
        loop {
            let error = match self.receive_rest().await {
                Ok(()) => return Ok(()),
                Err(Failure::Disk(error)) => return Err(error).doing("write", &self.place.path()),
                Err(Failure::Server(error)) => error,
            };
            if self.header.len() < ENVELOPE_BYTES {
                // Without a whole header, nothing tells which version these bytes are of.
                self.start_again();
            } else if (self.restarts, self.received()) > furthest {
                (backoff, furthest) = (Backoff::patient(), (self.restarts, self.received()));
                continue;
            }
            backoff.after(error).await.map_err(|error| self.location.failed("fetch", error))?;
        }
    }

    async fn receive_rest(&mut self) -> Result<(), Failure> {
        let Location { gauge, .. } = self.location;
        if self.received() > 0 && self.location.header().await.map_err(Failure::Server)?.bytes != self.header {
            self.start_again();
            self.restarts += 1;
            if self.restarts > MOST_RESTARTS {
                let problem = "it is replaced more often than it can be fetched";
                return Err(Failure::Server(io::Error::new(ErrorKind::InvalidData, problem)));
            }
        }
        let start = self.received();
        if self.promised_bytes().is_some_and(|promised| start >= promised) {
            return Ok(());
        }
        self.is_resumed |= start > 0;
        let mut reply = self.location.get(start, None).await.map_err(Failure::Server)?;
        while let Some(piece) = reply.body.try_next().await.map_err(Failure::Server)? {
            self.append(&piece).map_err(Failure::Disk)?;
            let promised = self.promised_bytes();
            gauge.done.store(self.received(), Relaxed);
            gauge.total.store(promised.unwrap_or_default(), Relaxed);
            // What is no index, or runs on past its end, must not fill the disk. Verifying will say what is wrong.
            if self.received() > promised.unwrap_or_default().saturating_add(CHUNK) {
                return Ok(());
            }
        }
        // A reply without a length ends in the same way whether it is whole or cut, so the header has to tell.
        match reply.file_bytes.or(self.promised_bytes()) {
            Some(expected) if self.received() < expected => {
                let problem = format!("the reply ended at byte {} of {expected}", self.received());
                Err(Failure::Server(io::Error::other(problem)))
            }
            _ => Ok(()),
        }
    }

    /// The size that the header gives, if it is one.
    fn promised_bytes(&self) -> Option<usize> {
        Header::if_sound(&self.header).map(|header| header.file_bytes() as usize)
    }

    fn append(&mut self, piece: &[u8]) -> io::Result<()> {
        self.header.extend(piece.iter().take(ENVELOPE_BYTES - self.header.len()));
        self.buffer.extend_from_slice(piece);
        let whole = self.buffer.len() / CHUNK * CHUNK;
        if whole > 0 {
            if self.written == 0 {
                // The end of another version must not pass for part of this one.
                self.file.cut(0)?;
            }
            self.file.write_at(self.written as u64, self.buffer.drain(..whole).as_slice())?;
            self.written += whole;
        }
        Ok(())
    }
}
