//! Ranges of one version of a file on a server.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::join;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};

use crate::format::{BLOCK, ENVELOPE_BYTES, Footer, Header};
use crate::storage::remote::location::{Excerpt, Location};
use crate::storage::remote::transport::{Ask, Backoff, Span};
use crate::types::{Error, Reporter, Result};

/// What is asked for of each end at first. They hold the manifest, and the directory of a file with a hundred columns.
const END_BYTES: usize = 2 * BLOCK;
/// The same, for a file that the cache knows nothing of. Up to about a million rows these hold all that routing needs,
/// which spares a round.
const FIRST_END_BYTES: [usize; 2] = [768 << 10, 72 << 10];
/// What may be read and thrown away where a server sends more than was asked for.
const MOST_SKIPPED: usize = 4 << 20;
/// How often opening starts again because the file was replaced.
const MOST_RESTARTS: usize = 4;

/// The first and the last bytes of a file, which are all that opening it reads. Through the checksums in its directory
/// they vouch for every other byte, so a server that ignores conditions still cannot mix two versions.
pub struct Ends {
    pub head: Vec<u8>,
    pub tail: Vec<u8>,
    pub file_bytes: usize,
}

impl Ends {
    /// The bytes of `range`, if they lie in either end.
    pub fn get(&self, range: &Range<usize>) -> Option<&[u8]> {
        let in_tail = |at: usize| (at + self.tail.len()).checked_sub(self.file_bytes);
        self.head.get(range.clone()).or_else(|| self.tail.get(in_tail(range.start)?..in_tail(range.end)?))
    }

    /// Hands `take` their whole pages, each run with the number of its first, and keeps only what opening reads. The
    /// others belong in the cache, where they outlast the process and can be mended.
    pub fn give_pages(&mut self, mut take: impl FnMut(usize, &[u8])) {
        let tail_start = self.file_bytes - self.tail.len();
        take(0, &self.head[..self.head.len() / BLOCK * BLOCK]);
        take(
            tail_start.div_ceil(BLOCK),
            self.tail.get(tail_start.next_multiple_of(BLOCK) - tail_start..).unwrap_or_default(),
        );
        if let Some(directory) = Footer::directory_of(&self.head, &self.tail, self.file_bytes as u64) {
            self.tail = self.tail.split_off(
                (directory.start as usize).saturating_sub(tail_start).min(self.tail.len().saturating_sub(END_BYTES)),
            );
            self.head = self.head[..self.head.len().min(END_BYTES)].to_vec();
        }
    }

    /// `None` unless the file is an index, and its server knows ranges.
    async fn fetch(
        location: &Location,
        [head_bytes, tail_bytes]: [usize; 2],
    ) -> io::Result<Option<(Ends, Option<String>)>> {
        let last = async { Excerpt::of(location.ask(Span::Last(tail_bytes).into()).await?, tail_bytes).await };
        let (head, tail) = join(location.excerpt(0..head_bytes), last).await;
        let head = head?;
        let Some(file_bytes) = Header::if_sound(&head.bytes[..ENVELOPE_BYTES.min(head.bytes.len())]) else {
            return Ok(None);
        };
        let file_bytes = file_bytes.file_bytes() as usize;
        if head.file_bytes.is_some_and(|bytes| bytes != file_bytes) || file_bytes < 2 * ENVELOPE_BYTES {
            return Ok(None);
        }
        let is_tail =
            |tail: &Excerpt| tail.start + tail.bytes.len() == file_bytes && tail.bytes.len() >= ENVELOPE_BYTES;
        let from = async |start: usize| {
            let reply = location.ask(Span::Between(start..file_bytes).into()).await?;
            Excerpt::of(reply, file_bytes - start).await.map(|tail| Some(tail).filter(|tail| tail.start == start))
        };
        // Some servers know only ranges that count from the start.
        let tail = match tail.ok().filter(is_tail) {
            None => from(file_bytes.saturating_sub(tail_bytes)).await?,
            tail => tail,
        };
        let Some(mut tail) = tail else { return Ok(None) };
        let cut = || io::Error::other("the server's reply was cut short");
        let listed = Footer::directory_of(&head.bytes, &tail.bytes, file_bytes as u64);
        if let Some(directory) = listed.as_ref().filter(|directory| (directory.start as usize) < tail.start) {
            tail = from(directory.start as usize).await?.ok_or_else(cut)?;
        }
        if !is_tail(&tail) || head.bytes.len() < head_bytes.min(file_bytes) {
            return Err(cut());
        }
        Ok(Some((Ends { head: head.bytes, tail: tail.bytes, file_bytes }, head.tag)))
    }
}

pub struct Pinned {
    location: Location,
    pub ends: Ends,
    tag: Option<String>,
    /// Set once the server has given the same content another tag, as after a second upload. The checksums pin it then.
    is_tag_stale: AtomicBool,
}

impl Pinned {
    pub fn new(location: Location, ends: Ends) -> Self {
        Pinned { location, ends, tag: None, is_tag_stale: false.into() }
    }

    /// What `open` makes of the file that is there now. `None` if it cannot be read by ranges.
    pub fn open<T>(
        location: &Location,
        is_cached: bool,
        progress: &Reporter,
        open: impl Fn(Self) -> Result<T>,
    ) -> Result<Option<T>> {
        let (mut restarts, sizes) = (0, if is_cached { [END_BYTES; 2] } else { FIRST_END_BYTES });
        loop {
            let found = location.wait_to("fetch", progress, Backoff::brief().retry(|| Ends::fetch(location, sizes)))?;
            let Some((ends, tag)) = found else { return Ok(None) };
            match open(Pinned { tag, ..Pinned::new(location.again(), ends) }) {
                // The two ends may be those of two versions, or a reply may have been wrong.
                Err(Error::Corrupt { .. }) if restarts < MOST_RESTARTS => restarts += 1,
                opened => return opened.map(Some),
            }
        }
    }

    pub fn shown(&self) -> &std::path::Path {
        &self.location.shown
    }

    /// The requests that can be under way together.
    pub fn at_once(&self) -> usize {
        self.location.at_once()
    }

    pub fn header(&self) -> &[u8] {
        &self.ends.head[..ENVELOPE_BYTES.min(self.ends.head.len())]
    }

    pub fn is_current(&self) -> Result<bool> {
        Ok(self.location.here()?.wait_for_header(&Reporter::default())?.bytes == self.header())
    }

    /// Asks for all the ranges at once, and hands `take` the start and the bytes of each as it comes.
    pub fn read(
        &self,
        ranges: &[Range<usize>],
        takes_copy: bool,
        mut take: impl FnMut(usize, Vec<u8>) + Send,
    ) -> Result<()> {
        /// The most bytes that are on their way at once.
        const UNDER_WAY: usize = 64 << 20;
        let location = self.location.here()?;
        let mean = ranges.iter().map(Range::len).sum::<usize>() / ranges.len().max(1);
        let one = |range: Range<usize>| {
            let start = range.start;
            let bytes =
                Backoff::eager().retry(move || location.in_turn(self.try_to_read(location, range.clone(), takes_copy)));
            bytes.map(move |bytes| bytes.map(|bytes| (start, bytes)))
        };
        let replies =
            stream::iter(ranges.to_vec()).map(one).buffer_unordered((UNDER_WAY / mean.max(1)).clamp(1, self.at_once()));
        let all = replies.try_for_each(|(start, bytes)| {
            take(start, bytes);
            std::future::ready(Ok(()))
        });
        match location.wait_to("fetch", &Reporter::default(), all) {
            Err(Error::Exists { path }) => Err(Error::Replaced { path }),
            Err(Error::Io { path, source, .. }) if source.kind() == ErrorKind::NotFound => {
                Err(Error::Replaced { path })
            }
            read => read,
        }
    }

    async fn try_to_read(&self, location: &Location, range: Range<usize>, takes_copy: bool) -> io::Result<Vec<u8>> {
        let tag = self.tag.as_deref().filter(|_| !self.is_tag_stale.load(Relaxed));
        let reply = match location.ask(Ask { span: Span::Between(range.clone()), tag, takes_copy }).await {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            reply => reply.ok(),
        };
        let reply = reply.filter(|reply| {
            reply.file_bytes.is_none_or(|bytes| bytes == self.ends.file_bytes)
                && tag.zip(reply.tag.as_deref()).is_none_or(|(own, found)| own == found)
        });
        let Some(reply) = reply else {
            if location.header().await?.bytes != self.header() {
                return Err(ErrorKind::AlreadyExists.into());
            }
            self.is_tag_stale.store(true, Relaxed);
            return Err(io::Error::other("the server's reply is of another version of the file"));
        };
        if !(reply.start..=reply.start + MOST_SKIPPED).contains(&range.start) {
            return Err(io::Error::other(
                "the server did not send the range that was asked for; open the index without lazy",
            ));
        }
        let Excerpt { bytes, .. } = Excerpt::of(reply.skip_to(range.start)?, range.len()).await?;
        if bytes.len() < range.len() {
            return Err(io::Error::other(format!(
                "the server sent {} of the {} bytes asked for",
                bytes.len(),
                range.len()
            )));
        }
        Ok(bytes)
    }
}
