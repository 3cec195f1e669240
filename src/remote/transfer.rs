//! Fetching a file into the cache, and publishing one.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{GetOptions, ObjectStoreExt, PutMode};
use zerocopy::IntoBytes;

use super::Cached;
use super::location::{Gauge, Location};
use crate::disk::{Draft, Io, OsDirectory, Sealed};
use crate::format::{Digest, ENVELOPE_BYTES};
use crate::search::Opened;
use crate::types::{Error, IoContext, Reporter, Result, Stage};

/// The file at a URL, and the URL as messages may show it.
///
/// A header holds the digest of its file, so it tells whether the copy is current, whatever the server's clock and
/// tags. A copy with the `pinned` digest needs no server at all.
pub fn fetch(
    url: &Path,
    io: Io,
    (pinned, use_of_copy): (Option<Digest>, Cached),
    progress: &Reporter,
) -> Result<(Sealed, PathBuf)> {
    let location = Location::new(url, Duration::from_secs(60))?;
    let (cached, mut header) = (location.cached()?, None);
    let draft = loop {
        if use_of_copy != Cached::Ignored
            && let Ok(file) = Sealed::open(&OsDirectory::default(), &cached, io)
        {
            let is_pinned = pinned == Some(file.header.digest());
            if header.is_none() && !is_pinned {
                header = Some(location.wait(&Gauge::default(), progress, read_header(&location))?);
            }
            let is_current = is_pinned || header.as_deref() == Some(file.header.as_bytes());
            match (is_current && use_of_copy == Cached::Verified).then(|| file.verify(progress)) {
                Some(Err(Error::Interrupted)) => return Err(Error::Interrupted),
                None | Some(Ok(())) if is_current => return Ok((file, location.shown.clone())),
                _ => {}
            }
        }
        match Draft::create(&OsDirectory::default(), &cached, true) {
            // Another process is fetching it.
            Err(Error::Locked { .. }) => std::thread::sleep(Duration::from_millis(50)),
            draft => break draft?,
        }
        progress.report(Stage::Transferring, 0, 1)?;
    };
    let gauge = Gauge::default();
    location.wait(&gauge, progress, download(&location, &draft, &gauge))?;
    Opened::new(Sealed::of(draft.file(), &location.shown, Io::Pread)?)?.verify(progress)?;
    draft.publish()?;
    Ok((Sealed::open(&OsDirectory::default(), &cached, io)?, location.shown.clone()))
}

async fn read_header(location: &Location) -> Result<Vec<u8>> {
    let read = async {
        let options = GetOptions::new().with_range(Some(0..ENVELOPE_BYTES as u64));
        let response = match location.store.get_opts(&location.key, options).await {
            // A server that knows no ranges is hung up on.
            Err(object_store::Error::NotSupported { .. }) => location.store.get(&location.key).await,
            response => response,
        };
        let (mut pieces, mut header) = (response?.into_stream(), Vec::new());
        while header.len() < ENVELOPE_BYTES
            && let Some(piece) = pieces.try_next().await?
        {
            header.extend(piece.iter().take(ENVELOPE_BYTES - header.len()));
        }
        Ok(header)
    };
    read.await.map_err(|error| location.failed("fetch", error))
}

async fn download(location: &Location, draft: &Draft, gauge: &Gauge) -> Result<()> {
    /// As a build writes them, so that the page cache can keep huge pages.
    const CHUNK: usize = 2 << 20;
    let failed = |error| location.failed("fetch", error);
    let response = location.store.get(&location.key).await.map_err(failed)?;
    gauge.1.store(response.meta.size as usize, Relaxed);
    let write = |bytes: &[u8]| {
        draft.write_at(gauge.0.fetch_add(bytes.len(), Relaxed) as u64, bytes).doing("write", draft.target())
    };
    let (mut pieces, mut buffer) = (response.into_stream(), Vec::new());
    while let Some(piece) = pieces.try_next().await.map_err(failed)? {
        buffer.extend_from_slice(&piece);
        if buffer.len() >= CHUNK {
            write(buffer.drain(..buffer.len() / CHUNK * CHUNK).as_slice())?;
        }
    }
    write(&buffer)?;
    draft.cut(gauge.0.load(Relaxed) as u64).doing("write", draft.target())
}

/// A place on a server for a new file. The file appears there whole or not at all.
pub struct Upload {
    location: Location,
    replace: bool,
}

impl Upload {
    /// Also gives a draft in the cache, to write the file in first.
    pub fn claim(url: &Path, replace: bool) -> Result<(Self, Draft)> {
        // A server says nothing while it takes a file in.
        let upload = Upload { location: Location::new(url, Duration::from_secs(3600))?, replace };
        upload.location.wait(&Gauge::default(), &Reporter::default(), upload.check_is_free())?;
        let draft = Draft::create(&OsDirectory::default(), &upload.location.cached()?.with_extension("upload"), true)?;
        Ok((upload, draft))
    }

    async fn check_is_free(&self) -> Result<()> {
        let Upload { location, replace: false } = self else { return Ok(()) };
        match location.store.head(&location.key).await {
            Ok(_) => Err(Error::Exists { path: location.shown.clone() }),
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(location.failed("publish", error)),
        }
    }

    pub fn send(&self, draft: &Draft, progress: &Reporter) -> Result<()> {
        const PARTS_AT_ONCE: usize = 4;
        let (location @ Location { store, key, .. }, gauge) = (&self.location, Gauge::default());
        let failed = |error| location.failed("publish", error);
        let file = Bytes::from_owner(draft.file().map().doing("map", draft.target())?);
        gauge.1.store(file.len(), Relaxed);
        // S3 takes 10,000 parts at most.
        let part_bytes = (file.len() / 9000).max(16 << 20);
        if !location.is_s3 || file.len() <= part_bytes {
            let mode = if location.is_s3 && !self.replace { PutMode::Create } else { PutMode::Overwrite };
            return location.wait(&gauge, progress, async {
                self.check_is_free().await?;
                store.put_opts(key, file.into(), mode.into()).await.map(drop).map_err(failed)
            });
        }
        let mut upload = location.wait(&gauge, progress, async { store.put_multipart(key).await.map_err(failed) })?;
        let sent = location.wait(&gauge, progress, async {
            let parts =
                file.chunks(part_bytes).map(|part| upload.put_part(file.slice_ref(part).into())).collect::<Vec<_>>();
            let mut parts = stream::iter(parts).buffer_unordered(PARTS_AT_ONCE);
            while parts.try_next().await.map_err(failed)?.is_some() {
                gauge.0.store(file.len().min(gauge.0.load(Relaxed) + part_bytes), Relaxed);
            }
            self.check_is_free().await?;
            upload.complete().await.map(drop).map_err(failed)
        });
        // The server would go on storing the parts.
        sent.inspect_err(|_| _ = location.wait(&gauge, &Reporter::default(), async { Ok(upload.abort().await) }))
    }
}
