//! HTTP for web servers and S3 alike: whom to trust, which redirects to follow, and when to try again or give up.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use http::header::{self, HeaderMap};
use http::{Method, StatusCode};
use http_body::Frame;
use http_body_util::StreamBody;
use reqwest::Response;
use rustls_platform_verifier::Verifier;
use tokio::time::timeout;
use url::Url;

use crate::types::{Error, Result};

/// The environment variable that says for how many seconds a server may be silent.
const TIMEOUT: &str = "LSHDB_TIMEOUT";
const MOST_REDIRECTS: usize = 10;

/// The bytes moved so far, and in all.
#[derive(Debug, Default)]
pub struct Gauge {
    pub done: AtomicUsize,
    pub total: AtomicUsize,
}

/// Which bytes of a file are asked for.
#[derive(Clone)]
pub enum Span {
    From(usize),
    /// It is not empty.
    Between(Range<usize>),
    Last(usize),
}

#[derive(Clone)]
pub struct Ask<'a> {
    pub span: Span,
    /// The server is to refuse, with `AlreadyExists`, unless the file still has this entity tag.
    pub tag: Option<&'a str>,
    /// Whether a proxy's copy will do.
    pub takes_copy: bool,
}

impl From<Span> for Ask<'_> {
    fn from(span: Span) -> Self {
        Ask { span, tag: None, takes_copy: false }
    }
}

/// What a write may take the place of. The server is to refuse any other with `AlreadyExists`.
#[derive(Clone, Copy, PartialEq)]
pub enum Over<'a> {
    Nothing,
    Anything,
    /// The version with this entity tag.
    Version(&'a str),
}

/// Some or all of a file, as it arrives.
pub struct Reply {
    /// Where in the file the body starts. A server that knows no ranges starts at 0, whatever was asked.
    pub start: usize,
    /// The size of the whole file, if the server gave it.
    pub file_bytes: Option<usize>,
    /// Its entity tag, if that is a strong one, as conditions need.
    pub tag: Option<String>,
    pub body: BoxStream<'static, io::Result<Bytes>>,
}

impl Reply {
    /// The reply from `start` on, which it must include.
    pub fn skip_to(self, start: usize) -> io::Result<Self> {
        let early = start.checked_sub(self.start);
        let mut early = early.ok_or_else(|| io::Error::new(ErrorKind::InvalidData, "the server sent another range"))?;
        let body = self.body.map_ok(move |piece| {
            let skipped = early.min(piece.len());
            early -= skipped;
            piece.slice(skipped..)
        });
        Ok(Reply { start, body: body.boxed(), ..self })
    }
}

#[derive(Debug, Clone)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

#[derive(Debug, Clone)]
pub struct Transport {
    client: reqwest::Client,
    /// A transfer may take any time, but one that moves nothing for this long has failed.
    patience: Duration,
    pub gauge: Arc<Gauge>,
}

impl Transport {
    pub fn new() -> Result<Self> {
        let seconds = std::env::var_os(TIMEOUT)
            .filter(|text| !text.is_empty())
            .map_or(Some(60), |text| text.to_str()?.parse::<u32>().ok().filter(|&seconds| seconds > 0));
        let seconds = seconds.ok_or_else(|| Error::Input(format!("{TIMEOUT} must be a whole number of seconds")))?;
        let unusable =
            |error: &dyn std::error::Error| Error::Input(format!("HTTP cannot be set up: {}", causes(error)));
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(tls().map_err(|error| unusable(&error))?)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .user_agent(concat!("lshdb/", env!("CARGO_PKG_VERSION")))
            .build()
            .map_err(|error| unusable(&error))?;
        Ok(Transport { client, patience: Duration::from_secs(seconds.into()), gauge: Arc::default() })
    }

    /// A request for a URL, whose name and password become a header.
    pub fn request(&self, method: Method, url: Url) -> io::Result<Request> {
        let built = self.client.request(method.clone(), url).build().map_err(failure)?;
        Ok(Request { method, url: built.url().clone(), headers: built.headers().clone(), body: Bytes::new() })
    }

    /// Follows redirects itself, because the client's own way would resend a `PUT` as a `GET` and call that a success,
    /// and would show another host the query and S3's session token.
    pub async fn send(&self, mut request: Request) -> io::Result<Response> {
        for _ in 0..=MOST_REDIRECTS {
            let response = self.exchange(&request).await?;
            // Some servers that predate conditional writes refuse them, where the others ignore the condition.
            if response.status() == StatusCode::NOT_IMPLEMENTED
                && request.headers.remove(header::IF_NONE_MATCH).is_some()
            {
                continue;
            }
            let location = response.headers().get(header::LOCATION);
            match location.and_then(|to| request.url.join(str::from_utf8(to.as_bytes()).ok()?).ok()) {
                Some(to) if is_followed(&request, response.status(), &to) => request = redirected(request, to)?,
                _ => return Ok(response),
            }
        }
        Err(io::Error::new(ErrorKind::InvalidData, "the server redirects without end"))
    }

    async fn exchange(&self, request: &Request) -> io::Result<Response> {
        const PIECE: usize = 16 << 10;
        let (body, sent) = (request.body.clone(), Arc::new(AtomicUsize::new(0)));
        let mut outgoing = reqwest::Request::new(request.method.clone(), request.url.clone());
        *outgoing.headers_mut() = request.headers.clone();
        if request.method == Method::PUT || request.method == Method::POST {
            let (sent, gauge) = (sent.clone(), self.gauge.clone());
            outgoing.headers_mut().insert(header::CONTENT_LENGTH, body.len().into());
            let pieces = stream::iter((0..body.len()).step_by(PIECE)).map(move |start| {
                let piece = body.slice(start..body.len().min(start + PIECE));
                sent.fetch_add(piece.len(), Relaxed);
                gauge.done.fetch_add(piece.len(), Relaxed);
                io::Result::Ok(Frame::data(piece))
            });
            *outgoing.body_mut() = Some(reqwest::Body::wrap(StreamBody::new(pieces)));
        }
        // A server says nothing while it stores what it was sent, and that takes longer for a large file.
        let periods_to_store = (1 + request.body.len() / (16 << 20)).min(60);
        let (mut response, mut seen, mut idle_periods) = (std::pin::pin!(self.client.execute(outgoing)), 0, 0);
        let outcome = loop {
            if let Ok(response) = timeout(self.patience, &mut response).await {
                break response.map_err(failure);
            }
            let now = sent.load(Relaxed);
            idle_periods = if now == seen { idle_periods + 1 } else { 0 };
            seen = now;
            if idle_periods >= if now == request.body.len() { periods_to_store } else { 1 } {
                break Err(stalled(self.patience));
            }
        };
        if !outcome.as_ref().is_ok_and(|response| response.status().is_success()) {
            self.gauge.done.fetch_sub(sent.load(Relaxed), Relaxed);
        }
        outcome
    }

    pub fn body_of(&self, response: Response) -> impl Stream<Item = io::Result<Bytes>> + Send + Sync + use<> {
        let patience = self.patience;
        stream::try_unfold(response, move |mut response| async move {
            let piece = timeout(patience, response.chunk()).await.map_err(|_| stalled(patience))?;
            Ok(piece.map_err(failure)?.map(|piece| (piece, response)))
        })
    }
}

/// Trusts the system's certificates. Where it has none, as in a small container, Mozilla's stand in.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but aws-lc takes minutes to compile")]
fn tls() -> Result<rustls::ClientConfig, rustls::Error> {
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let bundled = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().cloned();
    let verifier =
        Verifier::new(provider.clone()).or_else(|_| Verifier::new_with_extra_roots(bundled, provider.clone()))?;
    let builder = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
}

/// Whether `to` is on the server of `from`, or is that server's HTTPS port.
fn is_same_server(from: &Url, to: &Url) -> bool {
    let has_default_ports = from.port().is_none() && to.port().is_none();
    from.origin() == to.origin() || (from.host() == to.host() && has_default_ports && to.scheme() == "https")
}

fn is_followed(request: &Request, status: StatusCode, to: &Url) -> bool {
    let is_read = request.method == Method::GET;
    match status {
        StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => true,
        // These also lead to login pages, which must not be sent the file.
        StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => {
            let name = |url: &Url| url.path().rsplit('/').next().map(str::to_owned);
            is_read || name(&request.url) == name(to)
        }
        StatusCode::SEE_OTHER => is_read,
        _ => false,
    }
}

fn redirected(mut request: Request, to: Url) -> io::Result<Request> {
    if to.scheme() != "https" && to.scheme() != request.url.scheme() {
        let problem = format!("the server redirects from {} to {}", request.url.scheme(), to.scheme());
        return Err(io::Error::new(ErrorKind::InvalidData, problem));
    }
    if !is_same_server(&request.url, &to) {
        let harmless =
            [header::RANGE, header::IF_MATCH, header::IF_NONE_MATCH, header::ACCEPT_ENCODING, header::CACHE_CONTROL];
        let kept = request.headers.iter().filter(|(name, _)| harmless.contains(name));
        request.headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
    }
    Ok(Request { url: to, ..request })
}

fn stalled(patience: Duration) -> io::Error {
    let problem = format!("the server was silent for {} s; {TIMEOUT} sets how long it may be", patience.as_secs());
    io::Error::new(ErrorKind::TimedOut, problem)
}

/// Leaves out the URL, whose query may be a secret.
fn failure(error: reqwest::Error) -> io::Error {
    let kind = if error.is_timeout() { ErrorKind::TimedOut } else { ErrorKind::Other };
    io::Error::new(kind, causes(&error.without_url()))
}

/// An error's text, followed by that of the first cause.
pub fn causes(error: &dyn std::error::Error) -> String {
    let first = std::iter::successors(Some(error), |&error| error.source()).last();
    let (text, cause) = (error.to_string(), first.map(ToString::to_string).unwrap_or_default());
    if text.contains(&cause) { text } else { format!("{text}: {cause}") }
}

/// Counts failures in a row, and waits twice as long after each.
pub struct Backoff {
    most_retries: u32,
    retries: u32,
    first_wait: Duration,
    has_stalled: bool,
}

impl Backoff {
    /// Waits 1.5 seconds in all, since a wrong address should be reported soon.
    pub fn brief() -> Self {
        Backoff { most_retries: 4, retries: 0, first_wait: Duration::from_millis(100), has_stalled: false }
    }

    /// Waits 6 seconds in all, for a server that has answered before. A first failure is often that of a connection
    /// which had been closed while it lay idle, so it waits hardly at all.
    pub fn eager() -> Self {
        Backoff { most_retries: 10, first_wait: Duration::from_millis(6), ..Backoff::brief() }
    }

    /// Waits 25 seconds in all, for a transfer that is under way.
    pub fn patient() -> Self {
        Backoff { most_retries: 8, ..Backoff::brief() }
    }

    /// Waits for the next try, or gives the error back if there is to be none.
    pub async fn after(&mut self, error: io::Error) -> io::Result<()> {
        // The other kinds are answers of the server, which it would only repeat.
        let is_transient = matches!(error.kind(), ErrorKind::Other | ErrorKind::TimedOut);
        // A stall has taken long by itself, so only one is forgiven.
        let stalled_again = error.kind() == ErrorKind::TimedOut && std::mem::replace(&mut self.has_stalled, true);
        if !is_transient || stalled_again || self.retries == self.most_retries {
            return Err(error);
        }
        tokio::time::sleep(self.first_wait * (1 << self.retries)).await;
        self.retries += 1;
        Ok(())
    }

    pub async fn retry<T, F: Future<Output = io::Result<T>>>(mut self, attempt: impl Fn() -> F) -> io::Result<T> {
        loop {
            match attempt().await {
                Err(error) => self.after(error).await?,
                done => return done,
            }
        }
    }
}
