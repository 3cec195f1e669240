//! A connection's socket, which notes whether its client keeps up.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::clients::{Client, Share};
use super::service::Service;

/// Fewer bytes than this are no progress, so that a trickle is a stall too.
const PROGRESS_BYTES: usize = 64 << 10;

pub struct Socket {
    stream: TcpStream,
    client: Arc<Client>,
    service: Arc<Service>,
    /// Read and written since the last progress.
    bytes: usize,
    is_full: bool,
    /// After the stream, so that its file is closed before another is opened.
    _place: Share,
}

impl Socket {
    pub fn new(stream: TcpStream, client: Arc<Client>, place: Share, service: Arc<Service>) -> Self {
        // Without it, answers are merely later.
        let _ = stream.set_nodelay(true);
        service.clients.add(&client);
        Socket { stream, client, service, bytes: 0, is_full: false, _place: place }
    }

    fn count(&mut self, bytes: usize) {
        self.bytes += bytes;
        if self.bytes >= PROGRESS_BYTES {
            self.bytes = 0;
            self.client.note_progress();
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.service.clients.remove(&self.client);
        if self.is_full {
            // The system would otherwise keep megabytes for a client that does not read.
            let _ = self.stream.set_zero_linger();
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        self.count(buffer.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        self.is_full = written.is_pending();
        written.map_ok(|bytes| {
            self.count(bytes);
            bytes
        })
    }

    /// So hyper keeps an answer's own bytes until they are sent, and with them their share of memory.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
