//! A published file: opening it, noticing that it was overwritten, and verifying all of it.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use zerocopy::IntoBytes;

use super::{Directory, Distant, File, Io, Mapping, PathKind, Segment, Source};
use crate::format::{
    DIRECTORY_BYTES, Digest, ENVELOPE_BYTES, Entry, Footer, Header, decode_directory, recover_directory,
};
use crate::types::{Damage, Error, IoContext, Reporter, Result, Stage};

const ENVELOPE: u64 = ENVELOPE_BYTES as u64;

pub struct Sealed {
    pub source: Arc<Source>,
    pub header: Header,
    pub segments: Vec<Arc<Segment>>,
    directory: Range<u64>,
    /// The change time at which the file was last seen to be itself.
    seen: AtomicU64,
}

impl Sealed {
    /// Reads the header, the footer and the directory, and nothing else.
    pub fn open(directory: &dyn Directory, name: &Path, io: Io) -> Result<Self> {
        let path = &directory.path_of(name);
        let not_a_file = |found: &str| Err(Error::NotAnIndex { path: path.to_owned(), found: found.to_owned() });
        match directory.kind(name).doing("open", path)? {
            PathKind::Directory => not_a_file("a directory"),
            PathKind::Special => not_a_file("a pipe or a device; save it as a file first"),
            _ => Sealed::of(directory.open(name).doing("open", path)?.into(), path, io),
        }
    }

    /// Opens a file that messages will call `path`.
    pub fn of(file: Arc<dyn File>, path: &Path, io: Io) -> Result<Self> {
        Sealed::watched(Source::new(file, path, io)?)
    }

    /// The same for a file on a server, whose cache is mapped if `io` says so.
    #[cfg(feature = "remote")]
    pub(super) fn of_distant(file: Arc<dyn Distant>, path: &Path, io: Io) -> Result<Self> {
        let mut source = Source::new(file.clone(), path, io)?;
        source.distant = Some(file);
        Sealed::watched(source)
    }

    /// Whether it is read from a server as it is needed, and that still has this version. Otherwise `None`.
    pub fn is_current(&self) -> Option<Result<bool>> {
        self.source.distant.as_deref().map(Distant::is_current)
    }

    /// See [`Distant::retire`].
    pub fn retire(&self) {
        self.source.distant.iter().for_each(|file| file.retire());
    }

    /// Whether it is read from a server as it is needed.
    pub fn is_lazy(&self) -> bool {
        self.source.distant.is_some()
    }

    /// The bytes that opening it reads: up to the end of its first segment, and from its directory on.
    pub fn ends(&self) -> Result<[Vec<u8>; 2]> {
        let head = self.segments.first().map_or(ENVELOPE, |manifest| manifest.entry().end());
        Ok([self.source.copy(0..head)?, self.source.copy(self.directory.start..self.bytes())?])
    }

    fn watched(source: Source) -> Result<Self> {
        let sealed = Sealed::read(Arc::new(source))?;
        sealed.source.header.get_or_init(|| sealed.header.as_bytes().to_vec());
        sealed.source.mapping.iter().for_each(Mapping::watch_alone);
        Ok(sealed)
    }

    /// The same segments, but each read is a copy, and is checked. A read costs a whole block unless its segment is held in
    /// memory. Small ones are, and then the next smallest, as far as `spare` bytes allow.
    pub fn strict_segments(&self, mut spare: usize) -> Result<Vec<Arc<Segment>>> {
        const COPIED_IN_ALL: usize = 128 << 20;
        let mut by_size: Vec<usize> = (0..self.segments.len()).collect();
        by_size.sort_by_key(|&number| self.segments[number].len());
        let mut strict = self.segments.clone();
        for number in by_size {
            strict[number] = Arc::new(self.segments[number].strict(spare.max(COPIED_IN_ALL / self.segments.len()))?);
            spare = spare.saturating_sub(strict[number].len());
        }
        Ok(strict)
    }

    fn read(source: Arc<Source>) -> Result<Self> {
        let (bytes, refused) = (source.opened.bytes, |refusal| source.refused(refusal));
        let (first, last) = (source.copy(0..bytes.min(ENVELOPE))?, source.copy(bytes.saturating_sub(ENVELOPE)..bytes)?);
        let header = Header::decode(&first, &last, bytes).map_err(refused)?;
        let footer = Footer::decode(&last, &header).map_err(refused)?;
        let directory = footer.directory(bytes).map_err(refused)?;
        let entries = decode_directory(&source.copy(directory.clone())?, directory.start, &footer).map_err(refused)?;
        Sealed::with(source, header, directory, entries)
    }

    fn with(source: Arc<Source>, header: Header, directory: Range<u64>, entries: Vec<Entry>) -> Result<Self> {
        let segments = entries.into_iter().map(|entry| Segment::new(source.clone(), entry).map(Arc::new));
        let segments = segments.collect::<Result<_>>()?;
        Ok(Sealed { seen: source.opened.changed.into(), source, header, segments, directory })
    }

    /// Opens a damaged file by whichever of its ends is sound, to be read through [`Sealed::mended_segments`].
    pub fn open_damaged(directory: &dyn Directory, name: &Path) -> Result<Self> {
        let path = &directory.path_of(name);
        let refusal = match Sealed::open(directory, name, Io::Pread) {
            Err(refusal @ (Error::Corrupt { .. } | Error::Io { action: "read", .. })) => refusal,
            opened => return opened,
        };
        let source = Arc::new(Source::new(directory.open(name).doing("open", path)?.into(), path, Io::Pread)?);
        let end_of =
            |bytes: u64| source.copy(bytes.saturating_sub(DIRECTORY_BYTES + ENVELOPE)..bytes).unwrap_or_default();
        let first = source.copy(0..ENVELOPE).unwrap_or_default();
        let (header, directory, entries) = recover_directory(&first, source.opened.bytes, end_of).ok_or(refusal)?;
        Sealed::with(source, header, directory, entries)
    }

    /// Strict segments in which damage to the checksums costs as little of the data as it can.
    pub fn mended_segments(&self) -> Result<Vec<Arc<Segment>>> {
        self.segments.iter().map(|segment| segment.mended().map(Arc::new)).collect()
    }

    pub fn bytes(&self) -> u64 {
        self.source.opened.bytes
    }

    /// Whether two opens found the same file, untouched in between. A sound copy of a damaged file is another.
    pub fn is_same_as(&self, other: &Sealed) -> bool {
        self.source.opened == other.source.opened
            && self.header.digest() == other.header.digest()
            && self.source.has_faulted() == other.source.has_faulted()
    }

    pub fn warm(&self) {
        if let Some(file) = self.source.distant.as_ref().filter(|file| !file.is_whole()) {
            return file.warm();
        }
        match &self.source.mapping {
            Some(mapping) => mapping.warm(),
            None => self.source.request(0..self.bytes() as usize),
        }
        self.source.paging.assume_warm();
    }

    /// Fails if another file was copied over this one, which would show through the mapping. Returns its time of
    /// writing. This is enough before copying checked bytes; reading in place takes [`read_unchanged`](super::read_unchanged).
    #[inline]
    pub fn check_unchanged(&self) -> Result<u64> {
        let now = self.source.check_is_itself()?;
        // A rename or a chmod moves the time too, so it is no error; but a write may have, so trust no earlier check.
        if now.changed != self.seen.load(Ordering::Acquire) {
            self.segments.iter().for_each(|segment| segment.forget_checks());
            self.source.written.store(now.written, Ordering::Release);
            self.seen.store(now.changed, Ordering::Release);
        }
        Ok(now.written)
    }

    /// The change time at which it was last found to be itself, unless the mapping shows by now that it is not.
    #[inline]
    pub(super) fn last_checked(&self) -> Option<u64> {
        let has_header = self.source.mapping.iter().all(|mapping| mapping.starts_with(self.header.as_bytes()));
        has_header.then(|| self.seen.load(Ordering::Acquire))
    }

    /// Reads every byte afresh, and checks it.
    pub fn verify(&self, progress: &Reporter) -> Result<()> {
        const CHUNK: usize = 1 << 20;
        self.check_unchanged()?;
        let fresh = Sealed::read(self.source.clone())?;
        let mut digest = blake3::Hasher::new();
        // Hashes a stretch of the file without checksums of its own; if it is padding, it must be zeros.
        let take = |digest: &mut blake3::Hasher, range: Range<u64>, is_padding: bool| {
            for start in range.clone().step_by(CHUNK) {
                let bytes = self.source.copy_afresh(start..range.end.min(start + CHUNK as u64))?;
                if is_padding && bytes.iter().fold(0, |all, byte| all | byte) != 0 {
                    let at = bytes.iter().take_while(|&&byte| byte == 0).count();
                    return Err(self.invalid("padding", start + at as u64, "it is not zero"));
                }
                digest.update(&bytes);
            }
            Ok(())
        };
        let mut end = ENVELOPE;
        for segment in &fresh.segments {
            let data = segment.entry().data();
            take(&mut digest, end..data.start, true)?;
            for start in (0..segment.len()).step_by(CHUNK) {
                digest.update(&segment.copy(start..segment.len().min(start + CHUNK))?);
                progress.report(Stage::Verifying, data.start as usize + start, self.bytes() as usize)?;
            }
            end = segment.entry().end();
            take(&mut digest, data.end..end, false)?;
        }
        take(&mut digest, end..fresh.directory.start, true)?;
        take(&mut digest, fresh.directory, false)?;
        if Digest(digest.finalize().into()) != self.header.digest() {
            return Err(self.invalid("header", 0, "the content does not have the digest that it records"));
        }
        progress.report(Stage::Verifying, self.bytes() as usize, self.bytes() as usize)
    }

    fn invalid(&self, segment: &str, offset: u64, problem: &'static str) -> Error {
        self.source.damaged(Damage::Invalid { segment: segment.to_owned(), offset, problem })
    }
}
