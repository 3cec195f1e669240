//! One object on a server, behind calls that block.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use futures_util::future::abortable;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::http::HttpBuilder;
use object_store::{ClientConfigKey, ClientOptions, ObjectStore, RetryConfig};
use tokio::runtime::Runtime;
use url::Url;

use crate::types::{Error, IoContext, Reporter, Result, Stage, ensure, without_secrets};

/// The environment variable that names the cache's directory.
const CACHE: &str = "LSHDB_CACHE";

pub struct Location {
    pub store: Box<dyn ObjectStore>,
    pub key: object_store::path::Path,
    pub is_s3: bool,
    /// The URL without its password and query, which may be secrets.
    pub shown: PathBuf,
    secrets: Vec<String>,
    runtime: Option<Runtime>,
}

/// The bytes moved so far, and in all.
#[derive(Default)]
pub struct Gauge(pub AtomicUsize, pub AtomicUsize);

impl Location {
    /// A transfer may take any time, but a server that is silent for `patience` has failed.
    pub fn new(path: &Path, patience: Duration) -> Result<Self> {
        let text = path.to_string_lossy();
        let url = Url::parse(&text).map_err(|error| Error::Input(format!("the URL is not valid: {error}")))?;
        let is_s3 = url.scheme() == "s3";
        let has_user = !url.username().is_empty() || url.password().is_some();
        ensure!(
            !(is_s3 && has_user),
            "credentials for S3 go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, not in the URL"
        );
        let secrets = [url.query(), url.password()].into_iter().flatten().filter(|secret| !is_s3 && !secret.is_empty());
        let shown = without_secrets(path);
        // As in other tools, an S3 key is taken as it is written, not as a URL's path.
        let key = if is_s3 { text.splitn(4, '/').nth(3).unwrap_or_default() } else { "" };
        ensure!(!url.path().ends_with('/') && is_s3 != key.is_empty(), "{shown} names no file");

        let retry = RetryConfig { max_retries: 4, ..RetryConfig::default() };
        let (patience, for_ever) = (format!("{}s", patience.as_secs()), "1year".to_owned());
        let mut limits = [(ClientConfigKey::ReadTimeout, patience), (ClientConfigKey::Timeout, for_ever)].into_iter();
        let store = if is_s3 {
            let builder = AmazonS3Builder::from_env().with_bucket_name(url.host_str().unwrap_or_default());
            let builder = limits
                .fold(builder, |builder, (key, limit)| builder.with_config(AmazonS3ConfigKey::Client(key), limit));
            builder.with_retry(retry).build().map(|store| Box::new(store) as _)
        } else {
            let options = ClientOptions::new().with_allow_http(url.scheme() == "http");
            let options = limits.by_ref().fold(options, |options, (key, limit)| options.with_config(key, limit));
            let builder = HttpBuilder::new().with_url(url.as_str()).with_client_options(options);
            builder.with_retry(retry).build().map(|store| Box::new(store) as _)
        };
        let unusable = |error: &dyn std::fmt::Display| Error::Input(format!("{shown} cannot be used: {error}"));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        Ok(Location {
            store: store.map_err(|error| unusable(&error))?,
            key: object_store::path::Path::parse(key).map_err(|error| unusable(&error))?,
            is_s3,
            secrets: secrets.map(str::to_owned).collect(),
            runtime: Some(runtime.doing("reach", shown.as_ref())?),
            shown: shown.into(),
        })
    }

    /// Where this location's file is kept. Only its owner may enter the directory.
    pub fn cached(&self) -> Result<PathBuf> {
        let named = std::env::var_os(CACHE).filter(|name| !name.is_empty()).map(PathBuf::from);
        let directory = named.or_else(|| Some(dirs::cache_dir()?.join("lshdb")));
        let directory = directory.ok_or_else(|| Error::Input(format!("set {CACHE} to a directory for downloads")))?;
        let mut builder = std::fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&directory).doing("make the cache", &directory)?;
        let name = blake3::hash(self.shown.as_os_str().as_encoded_bytes()).to_hex();
        Ok(directory.join(format!("{}.lsh", &name[..32])))
    }

    pub fn failed(&self, action: &'static str, error: object_store::Error) -> Error {
        let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let (text, cause) = (error.to_string(), chain.last().map(ToString::to_string).unwrap_or_default());
        let text = if text.contains(&cause) { text } else { format!("{text}: {cause}") };
        let text = self.secrets.iter().fold(text, |text, secret| text.replace(secret, "..."));
        let source = match error {
            object_store::Error::AlreadyExists { .. } => return Error::Exists { path: self.shown.clone() },
            object_store::Error::NotFound { .. } => {
                io::Error::new(io::ErrorKind::NotFound, "the server has no such file")
            }
            _ => io::Error::other(text),
        };
        Error::Io { action, path: self.shown.clone(), source }
    }

    /// Runs `work` on a thread of its own, since the caller's may belong to another runtime.
    pub fn wait<T: Send>(
        &self,
        gauge: &Gauge,
        progress: &Reporter,
        work: impl Future<Output = Result<T>> + Send,
    ) -> Result<T> {
        let ((work, handle), (sender, receiver)) = (abortable(work), mpsc::channel());
        std::thread::scope(|scope| {
            let run = move || self.runtime.as_ref().map(|runtime| sender.send(runtime.block_on(work)).is_ok());
            std::thread::Builder::new().spawn_scoped(scope, run).doing("reach", &self.shown)?;
            loop {
                match receiver.recv_timeout(Duration::from_millis(100)) {
                    Ok(Ok(result)) => return result,
                    Ok(Err(_)) | Err(RecvTimeoutError::Disconnected) => return Err(Error::Interrupted),
                    Err(RecvTimeoutError::Timeout) => {
                        let (done, total) = (gauge.0.load(Ordering::Relaxed), gauge.1.load(Ordering::Relaxed));
                        progress.report(Stage::Transferring, done, total.max(1)).unwrap_or_else(|_| handle.abort());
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
