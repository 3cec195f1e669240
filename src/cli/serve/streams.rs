//! Answers of any length, which are made as the client reads them.

use tokio::runtime::Handle;

use super::failure::Result;

type Chunks = Box<dyn Iterator<Item = Result<Vec<u8>>> + Send>;

pub struct Stream {
    pub media_type: &'static str,
    pub chunks: Chunks,
}

/// A snapshot must not end on a thread that serves sockets, as it may have to wait for threads of its own.
impl Drop for Stream {
    fn drop(&mut self) {
        let chunks = std::mem::replace(&mut self.chunks, Box::new(std::iter::empty()));
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn_blocking(move || drop(chunks));
        }
    }
}

impl Stream {
    pub fn new(media_type: &'static str, chunks: impl Iterator<Item = Result<Vec<u8>>> + Send + 'static) -> Self {
        Stream { media_type, chunks: Box::new(chunks) }
    }
}
