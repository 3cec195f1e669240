//! An object in S3. `object_store` finds the credentials and speaks the protocol, over our transport.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::header::{self, HeaderValue};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use object_store::aws::AmazonS3;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody, HttpService,
};
use object_store::multipart::MultipartStore;
use object_store::{
    ClientConfigKey, ClientOptions, GetOptions, GetRange, MultipartId, ObjectStore, ObjectStoreExt, PutMode,
    RetryConfig, UpdateVersion,
};
use url::Url;

use super::s3_settings::{from_environment, is_name};
use super::transport::{Ask, Backoff, Over, Reply, Request, Span, Transport, causes};
use crate::types::{Error, Result, ensure};

pub struct S3Object {
    store: AmazonS3,
    /// The same, but its requests say that they hold plain bytes. A server that has to guess, as SeaweedFS does, may store
    /// a file compressed, and then unpacks megabytes for each range that is read.
    for_sending: AmazonS3,
    key: object_store::path::Path,
    /// Set once an upload in parts has begun.
    upload: OnceLock<MultipartId>,
}

impl S3Object {
    /// Unless `replace` is set, the server is asked to refuse a write over an object that exists.
    pub fn new(url: &str, shown: &Path, transport: Transport, replace: bool) -> Result<Self> {
        // As in other tools, a key is taken as it is written, not as a URL's path.
        let (bucket, key) = url["s3://".len()..].split_once('/').unwrap_or((&url["s3://".len()..], ""));
        let shown = shown.display();
        ensure!(
            !bucket.contains([':', '@']) || !url.contains('@'),
            "credentials for S3 go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, not in the URL"
        );
        ensure!(is_name(bucket), "{shown} does not start with the name of a bucket; a server goes in AWS_ENDPOINT_URL");
        ensure!(!key.is_empty() && !key.ends_with('/'), "{shown} names no file");
        ensure!(key.len() <= 1024, "a key in S3 has at most 1,024 bytes, and this one has {}", key.len());
        let unusable = |error: &dyn std::fmt::Display| Error::Input(format!("{shown} cannot be used: {error}"));
        let connection = Connection { transport, replace, is_to_metadata_service: false };
        let store = |options| {
            let builder = from_environment(options)?
                .with_bucket_name(bucket)
                .with_http_connector(connection.clone())
                // Our own retries sign each request afresh, and have no deadline that a slow link could pass.
                .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
                .with_disable_bulk_delete(true);
            builder.build().map_err(|error| unusable(&error))
        };
        let plain_bytes = [(header::CONTENT_TYPE, HeaderValue::from_static("application/octet-stream"))];
        Ok(S3Object {
            store: store(ClientOptions::new())?,
            for_sending: store(ClientOptions::new().with_default_headers(plain_bytes.into_iter().collect()))?,
            key: object_store::path::Path::parse(key).map_err(|error| unusable(&error))?,
            upload: OnceLock::new(),
        })
    }

    /// Another object with the same prefix, which shares the credentials and the connections.
    pub fn beside(&self, name: &str) -> Self {
        S3Object { key: self.key.parent().unwrap_or_default().join(name), ..self.again() }
    }

    pub fn again(&self) -> Self {
        let (store, for_sending, key) = (self.store.clone(), self.for_sending.clone(), self.key.clone());
        S3Object { store, for_sending, key, upload: OnceLock::new() }
    }

    pub async fn get(&self, Ask { span, tag, .. }: Ask<'_>) -> io::Result<Reply> {
        let is_first = matches!(span, Span::Between(Range { start: 0, .. }) | Span::Last(_));
        let range = match span {
            Span::From(start) => (start > 0).then_some(GetRange::Offset(start as u64)),
            Span::Between(range) => Some(GetRange::Bounded(range.start as u64..range.end as u64)),
            Span::Last(bytes) => Some(GetRange::Suffix(bytes as u64)),
        };
        let found = match self.store.get_opts(&self.key, GetOptions::new().with_range(range).with_if_match(tag)).await {
            // An empty object has no range at all. Only the text of the error holds the status.
            Err(error) if is_first && error.to_string().contains("416 Range") => self.store.get(&self.key).await,
            found => found,
        };
        let found = found.map_err(failure)?;
        let (start, file_bytes, tag) =
            (found.range.start as usize, Some(found.meta.size as usize), found.meta.e_tag.clone());
        Ok(Reply { start, file_bytes, tag, body: found.into_stream().map_err(failure).boxed() })
    }

    /// Sends a file in one request.
    pub async fn put_over(&self, file: Bytes, over: Over<'_>) -> io::Result<()> {
        let mode = match over {
            Over::Nothing => PutMode::Create,
            Over::Anything => PutMode::Overwrite,
            Over::Version(tag) => PutMode::Update(UpdateVersion { e_tag: Some(tag.to_owned()), version: None }),
        };
        let put = || async { self.for_sending.put_opts(&self.key, file.clone().into(), mode.clone().into()).await };
        Backoff::brief().retry(|| async { put().await.map(drop).map_err(failure) }).await
    }

    pub async fn delete(&self) -> io::Result<()> {
        self.store.delete(&self.key).await.map_err(failure)
    }

    /// Sends a large file in parts, each of which is retried by itself.
    pub async fn put(&self, file: Bytes, before_completing: impl Future<Output = io::Result<()>>) -> io::Result<()> {
        const PARTS_AT_ONCE: usize = 4;
        let S3Object { store, for_sending, key, .. } = self;
        // S3 takes 10,000 parts at most.
        let part_bytes = (file.len() / 9000).max(16 << 20);
        if file.len() <= part_bytes {
            return self.put_over(file, Over::Anything).await;
        }
        let id = Backoff::brief().retry(|| async { store.create_multipart(key).await.map_err(failure) }).await?;
        let (id, file) = (self.upload.get_or_init(|| id), &file);
        let put_part = |number: usize| {
            let part = file.slice(number * part_bytes..file.len().min((number + 1) * part_bytes));
            Backoff::patient().retry(move || {
                let part = part.clone().into();
                async move { for_sending.put_part(key, id, number, part).await.map_err(failure) }
            })
        };
        let parts = stream::iter(0..file.len().div_ceil(part_bytes)).map(put_part).buffered(PARTS_AT_ONCE);
        let parts: Vec<_> = parts.try_collect().await?;
        before_completing.await?;
        let complete = || async { store.complete_multipart(key, id, parts.clone()).await.map(drop).map_err(failure) };
        Backoff::patient().retry(complete).await
    }

    /// Drops the parts of an upload that failed, which the server would otherwise keep, and charge for.
    pub async fn abandon(&self) {
        if let Some(id) = self.upload.get() {
            let _ = tokio::time::timeout(Duration::from_secs(10), self.store.abort_multipart(&self.key, id)).await;
        }
    }
}

fn failure(error: object_store::Error) -> io::Error {
    use object_store::Error::*;
    let mut chain = std::iter::successors(Some(&error as &dyn std::error::Error), |&error| error.source());
    let of_transport = chain.find_map(|error| error.downcast_ref::<io::Error>());
    let kind = match &error {
        NotFound { .. } => ErrorKind::NotFound,
        Precondition { .. } | NotModified { .. } | AlreadyExists { .. } => ErrorKind::AlreadyExists,
        PermissionDenied { .. } | Unauthenticated { .. } => ErrorKind::PermissionDenied,
        // This includes "409 Conflict", with which S3 asks the loser of a race to try again.
        _ => match of_transport.map(io::Error::kind) {
            Some(kind @ (ErrorKind::TimedOut | ErrorKind::InvalidData)) => kind,
            _ => ErrorKind::Other,
        },
    };
    // The rest of S3's answer may repeat the request, with its session token.
    let text = causes(&error);
    let element = |name| Some(text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    match element("Code") {
        Some(code) => io::Error::new(kind, format!("{code}: {}", element("Message").unwrap_or_default())),
        None => io::Error::new(kind, text.chars().take(400).collect::<String>()),
    }
}

#[derive(Debug, Clone)]
struct Connection {
    transport: Transport,
    replace: bool,
    is_to_metadata_service: bool,
}

impl HttpConnector for Connection {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        // `object_store` marks that client by a shorter timeout, since outside a cloud nothing answers there.
        let [asked, usual] = [options, &ClientOptions::new()];
        let timeout = |options: &ClientOptions| options.get_config_value(&ClientConfigKey::ConnectTimeout);
        Ok(HttpClient::new(Connection { is_to_metadata_service: timeout(asked) != timeout(usual), ..self.clone() }))
    }
}

impl Connection {
    async fn send(&self, request: HttpRequest) -> io::Result<HttpResponse> {
        let (parts, body) = request.into_parts();
        let url = Url::parse(&parts.uri.to_string()).map_err(io::Error::other)?;
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        let mut request = Request { method: parts.method, url, headers: parts.headers, body };
        // `object_store` has no way to set this condition on an upload in parts. It need not be signed.
        let has = |name: &str| request.url.query_pairs().any(|(key, _)| key == name);
        let makes_object = match request.method {
            http::Method::PUT => !has("partNumber") && !request.body.is_empty(),
            http::Method::POST => has("uploadId"),
            _ => false,
        };
        if makes_object && !self.replace {
            request.headers.insert(header::IF_NONE_MATCH, HeaderValue::from_static("*"));
        }
        let response = if self.is_to_metadata_service {
            let problem = "no credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
            let sent = tokio::time::timeout(Duration::from_secs(2), self.transport.send(request)).await;
            sent.ok().and_then(Result::ok).ok_or_else(|| io::Error::new(ErrorKind::TimedOut, problem))?
        } else {
            self.transport.send(request).await?
        };
        let (status, headers) = (response.status(), response.headers().clone());
        let body = self.transport.body_of(response).map_ok(Frame::data).map_err(wrapped);
        let mut response = HttpResponse::new(HttpResponseBody::new(StreamBody::new(body)));
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }
}

#[async_trait::async_trait]
impl HttpService for Connection {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        self.send(request).await.map_err(wrapped)
    }
}

fn wrapped(error: io::Error) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, error)
}
