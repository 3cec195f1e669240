//! The files of a published store: one that is replaced by conditional writes, and others that never change.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};

use super::cache::{self, Entry};
use super::download::download;
use super::lazy::{self, Ends, Pinned};
use super::location::{Excerpt, Location, Server};
use super::transport::{Backoff, Over};
use super::upload::Upload;
use crate::storage::{Fetch, Head, Sealed};
use crate::types::{IoContext, Reporter, Result, without_secrets};

/// Small files that are read or removed at once.
const AT_ONCE: usize = 32;

pub struct Folder {
    head: Location,
    /// Its URL without secrets, with a slash at the end.
    pub shown: PathBuf,
}

/// The whole of a file that has at most `most` bytes. Of a longer one, only a byte more.
async fn read_whole(location: &Location, most: usize) -> io::Result<Excerpt> {
    // A range keeps a proxy from answering with an old copy.
    let attempt = || async {
        let whole = location.excerpt(0..most + 1).await?;
        let is_cut = whole.file_bytes.is_some_and(|bytes| whole.bytes.len() < bytes.min(most));
        if is_cut { Err(io::Error::other("the server's reply was cut short")) } else { Ok(whole) }
    };
    Backoff::brief().retry(attempt).await
}

impl Folder {
    /// `head` is the name of the file that is replaced.
    pub fn new(url: &Path, head: &str) -> Result<Self> {
        let shown = format!("{}/", without_secrets(url).trim_end_matches('/')).into();
        Ok(Folder { head: Location::within(url, head)?, shown })
    }

    /// `None` if there is none.
    pub fn read_head(&self, most: usize, progress: &Reporter) -> Result<Option<Head>> {
        let head = self.head.here()?;
        let read = read_whole(head, most).map(|read| match read {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(|Excerpt { bytes, tag, .. }| Some(Head { bytes, tag })),
        });
        head.wait_to("fetch", progress, read)
    }

    /// The first bytes of the head, as many as a file's header has.
    pub fn read_start_of_head(&self) -> Result<Vec<u8>> {
        Ok(self.head.here()?.wait_for_header(&Reporter::default())?.bytes)
    }

    /// Writes the head in the place of the `old` one, or where there was none. Fails with `Exists` if another has come.
    pub fn replace_head(&self, new: Vec<u8>, old: Option<&Head>, progress: &Reporter) -> Result<()> {
        let over = old.map_or(Over::Nothing, |old| old.tag.as_deref().map_or(Over::Anything, Over::Version));
        let (head, new) = (self.head.here()?, Bytes::from(new));
        let put = async {
            let stored = match &head.server {
                Server::S3(object) => object.put_over(new.clone(), over).await.map(|()| true),
                Server::Web(file) => file.put(new.clone(), over).await,
            };
            // It may have been stored by a try whose answer was lost.
            match stored {
                Ok(true) => Ok(()),
                _ if read_whole(head, new.len()).await.is_ok_and(|found| found.bytes == new) => Ok(()),
                _ => stored.and(Err(io::Error::other("the server answered, but did not store it"))),
            }
        };
        head.wait_to("publish", progress, put)
    }

    /// The bytes of some small files, each with the most that it may have.
    pub fn read(&self, files: &[(String, usize)], progress: &Reporter) -> Result<Vec<Vec<u8>>> {
        let head = self.head.here()?;
        let one = |(name, most): (String, usize)| async move {
            let location = head.beside(&name);
            read_whole(&location, most).await.map(|whole| whole.bytes).map_err(|error| location.failed("fetch", error))
        };
        head.wait(progress, stream::iter(files.to_vec()).map(one).buffered(AT_ONCE).try_collect().boxed())
    }

    /// Says how many bytes are about to be sent, for the reports of progress.
    pub fn expect_to_send(&self, bytes: usize) -> Result<()> {
        self.head.here().map(|head| head.gauge.total.store(bytes, Relaxed))
    }

    /// Sends a file unless it is there, and returns whether it did. No other content may ever have its name.
    pub fn send(&self, name: &str, bytes: Vec<u8>, progress: &Reporter) -> Result<bool> {
        Upload::send_once(self.head.here()?.beside(name), bytes.into(), progress)
    }

    /// The same for an index file.
    pub fn send_file(&self, name: &str, file: &Sealed, progress: &Reporter) -> Result<bool> {
        let bytes = Bytes::from_owner(file.source.file().map().doing("map", file.source.path())?);
        Upload::send_once(self.head.here()?.beside(name), bytes, progress)
    }

    /// Tries to remove some files. Says of each whether it is gone.
    pub fn remove(&self, names: Vec<String>, progress: &Reporter) -> Result<Vec<bool>> {
        let head = self.head.here()?;
        let one = |name: String| async move {
            let location = head.beside(&name);
            let delete = || async {
                match &location.server {
                    Server::S3(object) => object.delete().await,
                    Server::Web(file) => file.delete().await,
                }
            };
            let failure =
                Backoff::brief().retry(delete).await.err().filter(|error| error.kind() != ErrorKind::NotFound);
            failure.inspect(|error| log::warn!("cannot remove {}: {error}", location.shown.display())).is_none()
        };
        head.wait(progress, stream::iter(names).map(one).buffered(AT_ONCE).collect().map(Ok).boxed())
    }

    /// Where whole copies of its files are kept on this machine.
    fn copies(&self) -> Result<PathBuf> {
        cache::folder(&format!("{}.store", cache::hash(self.shown.as_os_str().as_encoded_bytes())))
    }

    /// Opens an index file whose size and ends are known. Its digest is pinned, so a copy needs no server.
    pub fn open(
        &self,
        name: &str,
        file_bytes: usize,
        ends: &[Vec<u8>; 2],
        fetch: Fetch,
        progress: &Reporter,
    ) -> Result<Sealed> {
        let (location, [head, tail]) = (self.head.here()?.beside(name), ends.clone());
        match fetch.lazy {
            Some(limit) => lazy::open(Pinned::new(location, Ends { head, tail, file_bytes }), fetch.io, limit),
            None => {
                download(&location, &Entry::in_folder(&self.copies()?, cache::hash(name.as_bytes()))?, fetch, progress)
            }
        }
    }

    /// Removes the copies of all files but these. Whoever has one open keeps it.
    pub fn keep_copies_of(&self, names: impl Iterator<Item = String>) -> Result<()> {
        let (kept, folder): (HashSet<String>, _) =
            (names.map(|name| cache::hash(name.as_bytes())).collect(), self.copies()?);
        let paths = std::fs::read_dir(&folder).doing("read", &folder)?.flatten().map(|copy| copy.path());
        for stem in
            paths.filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned())).filter(|stem| !kept.contains(stem))
        {
            Entry::in_folder(&folder, stem)?.remove_unless_busy();
        }
        Ok(())
    }
}
