//! One file on a server of either kind, and the blocking call that waits for it.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use futures_util::future::{BoxFuture, abortable};
use futures_util::{StreamExt, TryStreamExt};
use tokio::runtime::Runtime;
use url::Url;

use super::cache::Entry;
use super::s3::S3Object;
use super::transport::{Gauge, Reply, Transport};
use super::web::WebFile;
use crate::format::ENVELOPE_BYTES;
use crate::types::{Error, IoContext, Reporter, Result, Stage, ensure, without_secrets};

pub enum Server {
    S3(S3Object),
    Web(WebFile),
}

pub struct Location {
    pub server: Server,
    /// The URL without its password and query, which may be secrets.
    pub shown: PathBuf,
    pub gauge: Arc<Gauge>,
    runtime: Option<Runtime>,
}

/// A few bytes of a file.
pub struct Excerpt {
    pub bytes: Vec<u8>,
    /// The size of the whole file, if the server gave it.
    pub file_bytes: Option<usize>,
}

impl Location {
    /// `replace` says whether a write may take the place of a file that is there.
    pub fn new(path: &Path, replace: bool) -> Result<Self> {
        let text = path.to_str().ok_or_else(|| Error::Input("the URL is not valid UTF-8".to_owned()))?;
        let (shown, transport) = (PathBuf::from(without_secrets(path)), Transport::new()?);
        let gauge = transport.gauge.clone();
        let server = if text.starts_with(['s', 'S']) {
            Server::S3(S3Object::new(text, &shown, transport, replace)?)
        } else {
            let url = Url::parse(text).map_err(|error| Error::Input(format!("the URL is not valid: {error}")))?;
            ensure!(!url.path().ends_with('/') || url.query().is_some(), "{} names no file", shown.display());
            Server::Web(WebFile { transport, url })
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().doing("reach", &shown)?;
        Ok(Location { server, shown, gauge, runtime: Some(runtime) })
    }

    /// The file from `start` on, in one try. The body may run past `end`.
    pub async fn get(&self, start: usize, end: Option<usize>) -> io::Result<Reply> {
        let reply = match &self.server {
            Server::S3(object) => object.get(start, end).await?,
            Server::Web(file) => file.get(start, end).await?,
        };
        let early = start.checked_sub(reply.start);
        let mut early = early.ok_or_else(|| io::Error::new(ErrorKind::InvalidData, "the server sent another range"))?;
        let body = reply.body.map_ok(move |piece| {
            let skipped = early.min(piece.len());
            early -= skipped;
            piece.slice(skipped..)
        });
        Ok(Reply { start, body: body.boxed(), ..reply })
    }

    /// In one try. A server that knows no ranges is hung up on.
    pub async fn excerpt(&self, range: Range<usize>) -> io::Result<Excerpt> {
        let (mut reply, mut bytes) = (self.get(range.start, Some(range.end)).await?, Vec::new());
        while bytes.len() < range.len()
            && let Some(piece) = reply.body.try_next().await?
        {
            bytes.extend(piece.iter().take(range.len() - bytes.len()));
        }
        Ok(Excerpt { bytes, file_bytes: reply.file_bytes })
    }

    /// A header holds the digest of its file, so it names one version, whatever the server's clock and tags.
    pub async fn header(&self) -> io::Result<Excerpt> {
        self.excerpt(0..ENVELOPE_BYTES).await
    }

    /// Where its files are kept on this machine.
    pub fn cache(&self) -> Result<Entry> {
        Entry::new(&self.shown, if let Server::Web(file) = &self.server { file.url.query() } else { None })
    }

    pub fn failed(&self, action: &'static str, source: io::Error) -> Error {
        let path = self.shown.clone();
        match source.kind() {
            ErrorKind::AlreadyExists => Error::Exists { path },
            ErrorKind::NotFound if action == "fetch" => {
                let source = io::Error::new(ErrorKind::NotFound, format!("the server has no such file ({source})"));
                Error::Io { action, path, source }
            }
            _ => Error::Io { action, path, source },
        }
    }

    /// Runs `work` on a thread of its own, since the caller's may belong to another runtime.
    pub fn wait<T: Send>(&self, progress: &Reporter, work: BoxFuture<Result<T>>) -> Result<T> {
        let ((work, handle), (sender, receiver)) = (abortable(work), mpsc::channel());
        std::thread::scope(|scope| {
            let run = move || self.runtime.as_ref().map(|runtime| sender.send(runtime.block_on(work)).is_ok());
            let thread = std::thread::Builder::new().spawn_scoped(scope, run).doing("reach", &self.shown)?;
            loop {
                match receiver.recv_timeout(Duration::from_millis(100)) {
                    Ok(result) => return result.unwrap_or(Err(Error::Interrupted)),
                    Err(RecvTimeoutError::Timeout) => {
                        let (done, total) = (self.gauge.done.load(Relaxed), self.gauge.total.load(Relaxed).max(1));
                        let report = progress.report(Stage::Transferring, done.min(total), total);
                        report.unwrap_or_else(|_| handle.abort());
                    }
                    Err(RecvTimeoutError::Disconnected) => {
                        // `object_store` panics on some answers, such as credentials that no header can hold.
                        let _ = thread.join();
                        return Err(io::Error::other("the server's answer cannot be used")).doing("reach", &self.shown);
                    }
                }
            }
        })
    }
}

impl Drop for Location {
    fn drop(&mut self) {
        // A plain drop would panic inside another runtime.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
