//! Answers of any length, which are made as the client reads them.

use std::io;
use std::sync::Arc;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use tokio::sync::{OwnedSemaphorePermit, mpsc};

use super::failure::Failure;
use super::service::Service;

type Chunks = Box<dyn Iterator<Item = Result<Vec<u8>, Failure>> + Send>;

pub struct Stream {
    pub media_type: &'static str,
    pub chunks: Chunks,
}

/// Each chunk takes its turn among the other requests, so a slow client holds no thread.
async fn next(service: &Service, mut chunks: Chunks) -> Result<(Option<Vec<u8>>, Chunks), Failure> {
    service.in_turn(move || Ok((chunks.next().transpose()?, chunks))).await
}

impl Stream {
    /// A failure in the first chunk gets its status. After that, it can only cut the connection, so that no client takes a part
    /// for the whole. So does a client that stops reading.
    pub async fn respond(self, service: Arc<Service>, admitted: OwnedSemaphorePermit) -> Result<Response, Failure> {
        let (mut chunk, mut chunks) = next(&service, self.chunks).await?;
        // `None` marks the proper end.
        let (sender, mut receiver) = mpsc::channel(1);
        tokio::spawn(async move {
            let _admitted = admitted;
            loop {
                let is_end = chunk.is_none();
                if sender.send_timeout(chunk, service.limits.patience()).await.is_err() || is_end {
                    return;
                }
                let Ok(more) = next(&service, chunks).await else { return };
                (chunk, chunks) = more;
            }
        });
        let cut = || Some(Err(io::Error::other("the answer was cut short")));
        let body = futures_util::stream::poll_fn(move |context| {
            receiver.poll_recv(context).map(|received| received.map_or_else(cut, |chunk| chunk.map(Ok)))
        });
        Ok(([(header::CONTENT_TYPE, self.media_type)], Body::from_stream(body)).into_response())
    }
}
