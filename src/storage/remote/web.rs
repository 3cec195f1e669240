//! A file on a plain web server. Only `GET`, `PUT` and `DELETE` are asked of it.

use std::io::{self, ErrorKind};

use bytes::Bytes;
use futures_util::StreamExt;
use http::header::{self, HeaderValue};
use http::{Method, StatusCode};
use url::Url;

use super::transport::{Ask, Backoff, Over, Reply, Span, Transport};

#[derive(Clone)]
pub struct WebFile {
    pub transport: Transport,
    pub url: Url,
}

impl WebFile {
    pub async fn get(&self, Ask { span, tag, takes_copy }: Ask<'_>) -> io::Result<Reply> {
        let mut request = self.transport.request(Method::GET, self.url.clone())?;
        request.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let (start, range) = match span {
            Span::From(start) => (start, (start > 0).then(|| format!("bytes={start}-"))),
            Span::Between(range) => (range.start, Some(format!("bytes={}-{}", range.start, range.end - 1))),
            Span::Last(bytes) => (0, Some(format!("bytes=-{bytes}"))),
        };
        if let Some(range) = range {
            request.headers.insert(header::RANGE, range.try_into().map_err(io::Error::other)?);
            if !takes_copy {
                // A proxy's old copy would pass for the file that is on the server now.
                request.headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
            }
        }
        if let Some(tag) = tag {
            request.headers.insert(header::IF_MATCH, tag.try_into().map_err(io::Error::other)?);
        }
        let response = self.transport.send(request).await?;
        let tag = response.headers().get(header::ETAG).and_then(|tag| tag.to_str().ok()).map(str::to_owned);
        let (start, file_bytes) = match response.status() {
            StatusCode::PARTIAL_CONTENT => {
                let range = response.headers().get(header::CONTENT_RANGE).and_then(content_range);
                range
                    .ok_or_else(|| io::Error::new(ErrorKind::InvalidData, "the server's Content-Range is not valid"))?
            }
            StatusCode::RANGE_NOT_SATISFIABLE => {
                return Ok(Reply { start, file_bytes: Some(start), tag, body: futures_util::stream::empty().boxed() });
            }
            status if status.is_success() => (0, response.content_length().map(|bytes| bytes as usize)),
            status => return Err(refusal(status)),
        };
        Ok(Reply { start, file_bytes, tag, body: self.transport.body_of(response).boxed() })
    }

    /// Returns whether the answer says that the file is stored. A page does not, nor does "202 Accepted".
    pub async fn put(&self, file: Bytes, over: Over<'_>) -> io::Result<bool> {
        let mut request = self.transport.request(Method::PUT, self.url.clone())?;
        request.body = file;
        match over {
            Over::Nothing => request.headers.insert(header::IF_NONE_MATCH, HeaderValue::from_static("*")),
            Over::Version(tag) => request.headers.insert(header::IF_MATCH, tag.try_into().map_err(io::Error::other)?),
            Over::Anything => None,
        };
        let attempt = || async {
            let response = self.transport.send(request.clone()).await?;
            let kind = response.headers().get(header::CONTENT_TYPE);
            let is_page = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
            match response.status() {
                StatusCode::CREATED | StatusCode::NO_CONTENT => Ok(true),
                status if status.is_success() => {
                    Ok(status == StatusCode::OK && (!is_page || response.content_length() == Some(0)))
                }
                status => Err(refusal(status)),
            }
        };
        Backoff::brief().retry(attempt).await
    }

    pub async fn delete(&self) -> io::Result<()> {
        let status = self.transport.send(self.transport.request(Method::DELETE, self.url.clone())?).await?.status();
        if status.is_success() { Ok(()) } else { Err(refusal(status)) }
    }
}

/// The first byte and the file's size, from `bytes FIRST-LAST/SIZE`. The size may be `*`.
fn content_range(value: &HeaderValue) -> Option<(usize, Option<usize>)> {
    let (range, size) = value.to_str().ok()?.strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split_once('-')?.0.parse().ok()?, size.parse().ok()))
}

/// Leaves out the body, which may repeat the request with its secrets.
fn refusal(status: StatusCode) -> io::Error {
    let kind = match status.as_u16() {
        404 | 410 => ErrorKind::NotFound,
        412 => ErrorKind::AlreadyExists,
        401 | 403 | 405 => ErrorKind::PermissionDenied,
        501 | 507 => ErrorKind::InvalidData,
        408 | 429 | 500.. => ErrorKind::Other,
        _ => ErrorKind::InvalidData,
    };
    io::Error::new(kind, format!("the server answered {status}"))
}
