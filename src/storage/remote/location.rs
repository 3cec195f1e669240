//! One file on a server of either kind, and the blocking call that waits for it.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::{BoxFuture, abortable};
use futures_util::{FutureExt, TryStreamExt};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
use url::Url;

use super::cache::Entry;
use super::s3::S3Object;
use super::transport::{Ask, Backoff, Gauge, Reply, Span, Transport};
use super::web::WebFile;
use crate::format::ENVELOPE_BYTES;
use crate::types::{Error, IoContext, Reporter, Result, Stage, checkpoint_now, ensure, without_secrets};

pub enum Server {
    S3(S3Object),
    Web(WebFile),
}

pub struct Location {
    pub server: Server,
    /// The URL without its password and query, which may be secrets.
    pub shown: PathBuf,
    pub gauge: Arc<Gauge>,
    url: String,
    driver: Arc<Driver>,
    /// The same place, for a child that was forked from this one's process.
    in_child: OnceLock<Box<Location>>,
}

/// What moves the bytes of some connections. A forked child must leave it alone, as its sockets are the parent's too.
struct Driver {
    runtime: Option<Runtime>,
    process: u32,
    /// One for each connection that reads of ranges may have in use.
    sockets: Semaphore,
    at_once: usize,
}

/// A quarter of the files that the process may open, since the rest of it needs some too.
fn spare_sockets() -> usize {
    const MOST: u64 = 1024;
    #[cfg(unix)]
    let files =
        nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE).map_or(MOST, |limits| limits.0);
    #[cfg(not(unix))]
    let files = 4 * MOST;
    (files / 4).clamp(1, MOST) as usize
}

/// Some bytes of a file.
pub struct Excerpt {
    pub start: usize,
    pub bytes: Vec<u8>,
    /// The size of the whole file, if the server gave it.
    pub file_bytes: Option<usize>,
    pub tag: Option<String>,
}

impl Excerpt {
    /// The first bytes of a reply, which is then hung up on.
    pub async fn of(Reply { start, file_bytes, tag, mut body }: Reply, most: usize) -> io::Result<Self> {
        let mut bytes = Vec::new();
        while let Some(piece) = body.try_next().await? {
            bytes.extend_from_slice(&piece[..piece.len().min(most - bytes.len())]);
            if bytes.len() == most {
                break;
            }
        }
        Ok(Excerpt { start, bytes, file_bytes, tag })
    }
}

fn is_s3(url: &str) -> bool {
    url.starts_with(['s', 'S'])
}

fn text_of(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| Error::Input("the URL is not valid UTF-8".to_owned()))
}

fn parse(url: &str) -> Result<Url> {
    Url::parse(url).map_err(|error| Error::Input(format!("the URL is not valid: {error}")))
}

/// Whether a URL can be no file's. One with a query can, since that may choose the file.
pub fn names_folder(path: &Path) -> bool {
    let shown = without_secrets(path);
    let may_choose_file = !is_s3(&shown) && path.as_os_str().as_encoded_bytes().contains(&b'?');
    !may_choose_file && (shown.ends_with('/') || shown.matches('/').count() == 2)
}

impl Location {
    /// `replace` says whether a write may take the place of a file that is there.
    pub fn new(path: &Path, replace: bool) -> Result<Self> {
        let (text, shown, transport) = (text_of(path)?, PathBuf::from(without_secrets(path)), Transport::new()?);
        let gauge = transport.gauge.clone();
        let server = if is_s3(text) {
            Server::S3(S3Object::new(text, &shown, transport, replace)?)
        } else {
            let url = parse(text)?;
            ensure!(!url.path().ends_with('/') || url.query().is_some(), "{} names no file", shown.display());
            Server::Web(WebFile { transport, url })
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().doing("reach", &shown)?;
        let (process, at_once) = (std::process::id(), spare_sockets());
        let driver = Arc::new(Driver { runtime: Some(runtime), process, sockets: Semaphore::new(at_once), at_once });
        Ok(Location { server, shown, gauge, url: text.to_owned(), driver, in_child: OnceLock::new() })
    }

    /// The file of this name in a folder. It keeps the folder's query.
    pub fn within(folder: &Path, name: &str) -> Result<Self> {
        let text = text_of(folder)?;
        if is_s3(text) {
            return Location::new(format!("{}/{name}", text.strip_suffix('/').unwrap_or(text)).as_ref(), true);
        }
        let mut url = parse(text)?;
        url.set_path(&format!("{}/{name}", url.path().strip_suffix('/').unwrap_or(url.path())));
        Location::new(url.as_str().as_ref(), true)
    }

    /// Another file in the same folder, which shares the connections.
    pub fn beside(&self, name: &str) -> Self {
        let renamed = |path: &str| format!("{}/{name}", path.rsplit_once('/').map_or(path, |(folder, _)| folder));
        let (server, url) = match &self.server {
            Server::S3(object) => (Server::S3(object.beside(name)), renamed(&self.url)),
            Server::Web(WebFile { transport, url }) => {
                let (path, mut url) = (renamed(url.path()), url.clone());
                url.set_path(&path);
                (Server::Web(WebFile { transport: transport.clone(), url: url.clone() }), url.into())
            }
        };
        Location { server, shown: without_secrets(url.as_ref()).into(), url, ..self.again() }
    }

    /// The same file, which shares the connections.
    pub fn again(&self) -> Self {
        let server = match &self.server {
            Server::S3(object) => Server::S3(object.again()),
            Server::Web(file) => Server::Web(file.clone()),
        };
        let (shown, url, gauge, driver) =
            (self.shown.clone(), self.url.clone(), self.gauge.clone(), self.driver.clone());
        Location { server, shown, gauge, url, driver, in_child: OnceLock::new() }
    }

    /// This place, with connections that are this process's own.
    pub fn here(&self) -> Result<&Location> {
        if self.driver.process == std::process::id() {
            return Ok(self);
        }
        match self.in_child.get() {
            Some(in_child) => in_child.here(),
            None => Location::new(self.url.as_ref(), true).map(|new| &**self.in_child.get_or_init(|| new.into())),
        }
    }

    /// The sockets that can be spared.
    pub fn at_once(&self) -> usize {
        self.driver.at_once
    }

    /// Runs `request` once a socket can be spared.
    pub async fn in_turn<T>(&self, request: impl Future<Output = T>) -> T {
        let _socket = self.driver.sockets.acquire().await;
        request.await
    }

    /// In one try. The reply may start before what was asked for, and run past it.
    pub async fn ask(&self, ask: Ask<'_>) -> io::Result<Reply> {
        let reply = match &self.server {
            Server::S3(object) => object.get(ask).await?,
            Server::Web(file) => file.get(ask).await?,
        };
        Ok(Reply { tag: reply.tag.filter(|tag| !tag.starts_with("W/")), ..reply })
    }

    /// The file from `start` on, in one try. The body may run past `end`.
    pub async fn get(&self, start: usize, end: Option<usize>) -> io::Result<Reply> {
        self.ask(end.map_or(Span::From(start), |end| Span::Between(start..end)).into()).await?.skip_to(start)
    }

    /// In one try. A server that knows no ranges is hung up on.
    pub async fn excerpt(&self, range: Range<usize>) -> io::Result<Excerpt> {
        Excerpt::of(self.get(range.start, Some(range.end)).await?, range.len()).await
    }

    /// A header holds the digest of its file, so it names one version, whatever the server's clock and tags.
    pub async fn header(&self) -> io::Result<Excerpt> {
        self.excerpt(0..ENVELOPE_BYTES).await
    }

    /// The same, tried again as long as is reasonable, and waited for.
    pub fn wait_for_header(&self, progress: &Reporter) -> Result<Excerpt> {
        self.wait_to("fetch", progress, Backoff::brief().retry(|| self.header()))
    }

    /// Where its files are kept on this machine.
    pub fn cache(&self) -> Result<Entry> {
        Entry::new(&self.shown, if let Server::Web(file) = &self.server { file.url.query() } else { None })
    }

    /// As [`Location::wait`], for work whose failure is one to do `action` to this file.
    pub fn wait_to<T: Send>(
        &self,
        action: &'static str,
        progress: &Reporter,
        work: impl Future<Output = io::Result<T>> + Send,
    ) -> Result<T> {
        self.wait(progress, work.map(|done| done.map_err(|error| self.failed(action, error))).boxed())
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
            let run = move || self.driver.runtime.as_ref().map(|runtime| sender.send(runtime.block_on(work)).is_ok());
            let thread = std::thread::Builder::new().spawn_scoped(scope, run).doing("reach", &self.shown)?;
            loop {
                match receiver.recv_timeout(Duration::from_millis(100)) {
                    Ok(result) => return result.unwrap_or(Err(Error::Interrupted)),
                    Err(RecvTimeoutError::Timeout) => {
                        let (done, total) = (self.gauge.done.load(Relaxed), self.gauge.total.load(Relaxed).max(1));
                        let report = progress.report(Stage::Transferring, done.min(total), total);
                        report.and_then(|()| checkpoint_now()).unwrap_or_else(|_| handle.abort());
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

impl Drop for Driver {
    fn drop(&mut self) {
        match self.runtime.take() {
            // A plain drop would panic inside another runtime.
            Some(runtime) if self.process == std::process::id() => runtime.shutdown_background(),
            inherited => std::mem::forget(inherited),
        }
    }
}
