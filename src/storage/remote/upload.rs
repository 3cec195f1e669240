//! Publishing a file on a server.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use futures_util::FutureExt;

use super::location::{Location, Server};
use super::transport::{Backoff, Over};
use crate::format::ENVELOPE_BYTES;
use crate::storage::Draft;
use crate::types::{Error, IoContext, Reporter, Result};

/// A place on a server for a new file. The file appears there whole or not at all.
pub struct Upload {
    location: Location,
    replace: bool,
}

impl Upload {
    /// Also gives a draft in the cache, to write the file in first.
    pub fn claim(url: &Path, replace: bool) -> Result<(Self, Draft)> {
        let upload = Upload { location: Location::new(url, replace)?, replace };
        let location = &upload.location;
        location.wait_to("publish", &Reporter::default(), upload.check_is_free())?;
        let entry = location.cache()?;
        Ok((upload, Draft::create(&*entry.directory, &entry.own("upload"), true)?))
    }

    /// Succeeds only if the file is on the server. If it is not, the draft is kept, unless the user stopped the job.
    pub fn send(&self, draft: Draft, progress: &Reporter) -> Result<()> {
        let location = &self.location;
        let file = Bytes::from_owner(draft.file().map().doing("map", &draft.target.path())?);
        let name = format!("unsent-{}.lsh", &blake3::hash(&file[..ENVELOPE_BYTES]).to_hex()[..16]);
        location.gauge.total.store(file.len(), Relaxed);
        let Err(cause) = self.put(file, progress) else { return Ok(()) };
        match cause {
            Error::Interrupted => Err(cause),
            _ => match keep(draft, &name) {
                Ok(kept) => Err(Error::Unsent { cause: cause.into(), kept }),
                Err(_) => Err(cause),
            },
        }
    }

    /// Sends a file whose name no other content ever has, unless an earlier try has done so. Returns whether it did.
    pub(super) fn send_once(location: Location, file: Bytes, progress: &Reporter) -> Result<bool> {
        let upload = Upload { location, replace: true };
        let is_there = upload.location.wait(progress, upload.check_is_there(&file).map(|it| Ok(it.is_ok())).boxed())?;
        if is_there { Ok(false) } else { upload.put(file, progress).map(|()| true) }
    }

    fn put(&self, file: Bytes, progress: &Reporter) -> Result<()> {
        let location = &self.location;
        let sent = location.wait_to("publish", progress, self.put_and_confirm(file));
        if let (Err(_), Server::S3(object)) = (&sent, &location.server) {
            let _ = location.wait(&Reporter::default(), object.abandon().map(Ok).boxed());
        }
        sent
    }

    /// The write itself is conditional too. This spares a build in vain, and guards servers that ignore the condition.
    async fn check_is_free(&self) -> io::Result<()> {
        if self.replace {
            return Ok(());
        }
        match Backoff::brief().retry(|| self.location.get(0, Some(ENVELOPE_BYTES))).await {
            Ok(_) => Err(ErrorKind::AlreadyExists.into()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                let advice = "if the credentials are right and may only write, use force";
                Err(io::Error::new(error.kind(), format!("{error}, so the name is not known to be free; {advice}")))
            }
            Err(error) => Err(error),
        }
    }

    async fn put_and_confirm(&self, file: Bytes) -> io::Result<()> {
        self.check_is_free().await?;
        let is_acknowledged = match &self.location.server {
            Server::S3(object) => object.put(file.clone(), self.check_is_free()).await.map(|()| true),
            Server::Web(web) => web.put(file.clone(), if self.replace { Over::Anything } else { Over::Nothing }).await,
        };
        match is_acknowledged {
            // A server may take a moment to show a new file.
            Ok(is_acknowledged) => match Backoff::brief().retry(|| self.check_is_there(&file)).await {
                // Credentials that may only write, such as a signed URL, leave only the server's word.
                Err(error) if error.kind() == ErrorKind::PermissionDenied && is_acknowledged => Ok(()),
                found => found.map_err(|error| io::Error::other(format!("the server took the file, but {error}"))),
            },
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(error),
            // The file may have been stored by a try whose answer was lost.
            Err(error) => self.check_is_there(&file).await.map_err(|_| error),
        }
    }

    /// The header holds the digest, so with the size it shows that the server has this file, and all of it.
    async fn check_is_there(&self, file: &[u8]) -> io::Result<()> {
        let header = self.location.header().await.map_err(|error| match error.kind() {
            ErrorKind::NotFound => io::Error::other("it is not there"),
            kind => io::Error::new(kind, format!("it cannot be read back: {error}")),
        })?;
        let footer = file.len() - ENVELOPE_BYTES..file.len();
        let is_there = header.bytes == file[..ENVELOPE_BYTES]
            && match header.file_bytes {
                Some(bytes) => bytes == file.len(),
                None => self.location.excerpt(footer.clone()).await?.bytes == file[footer],
            };
        if is_there { Ok(()) } else { Err(io::Error::other("something else is there")) }
    }
}

/// The name follows from the content, so that the next failure does not overwrite another index.
fn keep(draft: Draft, name: &str) -> Result<PathBuf> {
    let (place, kept) = (draft.target.clone(), draft.target.beside(name));
    draft.publish()?;
    Ok(if place.directory.rename(&place.name, &kept.name, true).is_ok() { kept.path() } else { place.path() })
}
