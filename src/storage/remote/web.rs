//! A file on a plain web server. Only `GET` and `PUT` are asked of it.

use std::io::{self, ErrorKind};

use bytes::Bytes;
use futures_util::StreamExt;
use http::header::{self, HeaderValue};
use http::{Method, StatusCode};
use url::Url;

use super::transport::{Backoff, Reply, Transport};

pub struct WebFile {
    pub transport: Transport,
    pub url: Url,
}

impl WebFile {
    pub async fn get(&self, start: usize, end: Option<usize>) -> io::Result<Reply> {
        let mut request = self.transport.request(Method::GET, self.url.clone())?;
        request.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        if start > 0 || end.is_some() {
            let range = format!("bytes={start}-{}", end.map(|end| (end - 1).to_string()).unwrap_or_default());
            request.headers.insert(header::RANGE, range.try_into().map_err(io::Error::other)?);
            // A proxy's old copy would pass for the file that is on the server now.
            request.headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        }
        let response = self.transport.send(request).await?;
        let (start, file_bytes) = match response.status() {
            StatusCode::PARTIAL_CONTENT => {
                let range = response.headers().get(header::CONTENT_RANGE).and_then(content_range);
                range
                    .ok_or_else(|| io::Error::new(ErrorKind::InvalidData, "the server's Content-Range is not valid"))?
            }
            StatusCode::RANGE_NOT_SATISFIABLE => {
                return Ok(Reply { start, file_bytes: Some(start), body: futures_util::stream::empty().boxed() });
            }
            status if status.is_success() => (0, response.content_length().map(|bytes| bytes as usize)),
            status => return Err(refusal(status)),
        };
        Ok(Reply { start, file_bytes, body: self.transport.body_of(response).boxed() })
    }

    /// Returns whether the answer says that the file is stored. A page does not, nor does "202 Accepted".
    pub async fn put(&self, file: Bytes, replace: bool) -> io::Result<bool> {
        let mut request = self.transport.request(Method::PUT, self.url.clone())?;
        request.body = file;
        if !replace {
            request.headers.insert(header::IF_NONE_MATCH, HeaderValue::from_static("*"));
        }
        let attempt = || async {
            let response = self.transport.send(request.clone()).await?;
            let kind = response.headers().get(header::CONTENT_TYPE);
            let is_page = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
            match response.status() {
                StatusCode::CREATED | StatusCode::NO_CONTENT => Ok(true),
                status if status.is_success() => {
                    Ok(status == StatusCode::OK && (!is_page || response.content_length() == Some(0)))
                }
                StatusCode::PRECONDITION_FAILED if !replace => Err(ErrorKind::AlreadyExists.into()),
                status => Err(refusal(status)),
            }
        };
        Backoff::brief().retry(attempt).await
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
        401 | 403 | 405 => ErrorKind::PermissionDenied,
        501 | 507 => ErrorKind::InvalidData,
        408 | 429 | 500.. => ErrorKind::Other,
        _ => ErrorKind::InvalidData,
    };
    io::Error::new(kind, format!("the server answered {status}"))
}
