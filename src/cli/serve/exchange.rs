//! Receiving a request and sending its answer, within the limits.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use futures_util::{StreamExt, stream};
use hyper::body::Incoming;
use tokio::time::{Instant, timeout_at};

use super::clients::{Client, Resource, Share};
use super::committer::Committer;
use super::failure::{Failure, Result};
use super::limits::SMALL_BYTES;
use super::service::Service;
use super::streams::Stream;
use super::workers::{Lane, Workers};

pub const JSON: &str = "application/json";

/// The service, with the threads that work for it.
pub struct Server {
    pub service: Arc<Service>,
    pub workers: Arc<Workers>,
    pub committer: Committer,
    pub compacting: Arc<tokio::sync::Mutex<()>>,
}

/// The server and one of its clients.
#[derive(Clone)]
pub struct Exchange {
    pub server: Arc<Server>,
    pub client: Arc<Client>,
}

/// A request's body, with its place among the requests and its share of memory.
pub struct Received {
    pub bytes: Vec<u8>,
    _place: Share,
    _memory: Option<Share>,
}

/// An answer, with its share of memory.
struct Held {
    bytes: Vec<u8>,
    _memory: Share,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Received {
    /// Parsing cannot be interrupted, so a large body must not start among the quick requests.
    pub fn lane(&self) -> Lane {
        if self.bytes.len() > SMALL_BYTES { Lane::Slow } else { Lane::Quick }
    }
}

pub fn respond(media_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}

/// For work that may wait for the disk or a server, but must not wait behind searches.
pub async fn aside<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Failure::internal("the request failed", error))?
}

impl Exchange {
    /// One of the places of which there is a limited number. `what` has them.
    pub async fn place(&self, resource: Resource, what: &str) -> Result<Share> {
        let place = self.server.service.clients.take(resource, 1, &self.client, Duration::ZERO).await;
        place.ok_or_else(|| Failure::unavailable(format!("too many {what} are in progress; try again")))
    }

    async fn memory(&self, resource: Resource, bytes: usize) -> Result<Share> {
        let Service { clients, limits, .. } = &*self.server.service;
        let place = clients.try_take(Resource::Waits, 1, &self.client);
        let wait = if place.is_some() { limits.patience() } else { Duration::ZERO };
        let memory = clients.take(resource, bytes, &self.client, wait).await;
        memory.ok_or_else(|| Failure::unavailable("too many large requests are in progress; try again"))
    }

    /// Reads a body that counts as `Buffers`, or for a write as `Uploads`.
    pub async fn receive(&self, body: Incoming, resource: Resource) -> Result<Arc<Received>> {
        let limits = &self.server.service.limits;
        let most = if resource == Resource::Uploads { limits.max_write } else { limits.max_body };
        let too_large = || {
            let message = format!("this request's body is over the limit of {most} bytes");
            Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message)
        };
        let declared = body.size_hint().exact().map(|bytes| bytes as usize);
        if declared.is_some_and(|bytes| bytes > most) {
            return Err(too_large());
        }
        let place = self.place(Resource::Requests, "requests").await?;
        let (mut chunks, mut bytes, mut memory) = (Body::new(body).into_data_stream(), Vec::new(), None);
        let mut began = Instant::now();
        loop {
            // A large write has as long again for each stretch that a read's body could fill.
            let stretches = u32::try_from(bytes.len() / limits.max_body + 1).unwrap_or(u32::MAX).min(1 << 16);
            let chunk = timeout_at(began + limits.patience() * stretches, chunks.next()).await;
            let chunk = chunk.map_err(|_| Failure::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly"))?;
            let chunk =
                chunk.transpose().map_err(|error| Failure::bad_request(format!("the body broke off: {error}")))?;
            let Some(chunk) = chunk else { return Ok(Arc::new(Received { bytes, _place: place, _memory: memory })) };
            if bytes.len() + chunk.len() > most {
                return Err(too_large());
            } else if bytes.len() + chunk.len() > SMALL_BYTES && memory.is_none() {
                memory = Some(self.memory(resource, declared.unwrap_or(most)).await?);
                bytes.reserve_exact(declared.unwrap_or(0).saturating_sub(bytes.len()));
                began = Instant::now();
            }
            bytes.extend_from_slice(&chunk);
        }
    }

    /// Sends what `make` makes. An answer for which there is no memory is dropped, and made again once there is: waiting with
    /// it would take that memory anyway.
    pub async fn answer<F: Future<Output = Result<Vec<u8>>>>(&self, mut make: impl FnMut() -> F) -> Result<Response> {
        let (_turn, clients) = (self.client.services_turn(), &self.server.service.clients);
        let mut reserved: Option<Share> = None;
        loop {
            let mut bytes = make().await?;
            let size = bytes.len();
            if size <= SMALL_BYTES {
                return Ok(respond(JSON, bytes));
            }
            let memory = reserved.take().filter(|memory| memory.covers(size));
            if let Some(memory) = memory.or_else(|| clients.try_take(Resource::Buffers, size, &self.client)) {
                bytes.shrink_to_fit();
                return Ok(respond(JSON, Bytes::from_owner(Held { bytes, _memory: memory })));
            }
            drop(bytes);
            // The index may grow meanwhile.
            reserved = Some(self.memory(Resource::Buffers, size + size / 16).await?);
        }
    }

    /// A failure in the first chunk gets its status. After that, it can only cut the connection, so that no client takes a part
    /// for the whole.
    pub async fn stream(&self, whole: Stream, place: Share) -> Result<Response> {
        let media_type = whole.media_type;
        let Some((first, rest)) = self.next_chunk(whole).await? else { return Ok(respond(media_type, Body::empty())) };
        let more = stream::try_unfold((rest, self.clone(), place), |(rest, exchange, place)| async move {
            let next = exchange.next_chunk(rest).await.map_err(|_| io::Error::other("the answer was cut short"))?;
            io::Result::Ok(next.map(|(chunk, rest)| (chunk, (rest, exchange, place))))
        });
        Ok(respond(media_type, Body::from_stream(stream::iter([Ok(first)]).chain(more))))
    }

    /// Also returns the rest. Each chunk takes its turn among the other requests, so a slow client holds no thread.
    async fn next_chunk(&self, stream: Stream) -> Result<Option<(Vec<u8>, Stream)>> {
        let (_turn, mut rest) = (self.client.services_turn(), Some(stream));
        let next = move |_: &_| {
            let Some(mut stream) = rest.take() else { return Ok(None) };
            Ok(stream.chunks.next().transpose()?.map(|chunk| (chunk, stream)))
        };
        self.server.workers.run(Lane::Slowest, next).await
    }
}
