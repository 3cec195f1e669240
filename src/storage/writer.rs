//! Writing a file front to back, segment by segment.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use zerocopy::IntoBytes;

use super::lock::holder_note;
use super::{File, Io, Segment, Source};
use crate::format::{
    BLOCK, Digest, ENVELOPE_BYTES, Entry, Footer, Header, SUM_BYTES, SegmentKind, block_sums, encode_record,
};
use crate::types::{IoContext, Result};

/// Writes are whole, aligned huge pages, so that the page cache can keep them as such and a search misses the TLB less.
const CHUNK: usize = 2 << 20;

#[derive(Clone)]
pub struct Writer {
    file: Arc<dyn File>,
    /// For messages.
    path: PathBuf,
    /// Bytes from `flushed` on. The file may hold some of them already.
    buffer: Vec<u8>,
    flushed: u64,
    digest: blake3::Hasher,
    entries: Vec<Entry>,
}

/// Takes one segment's data.
pub struct SegmentWriter<'a> {
    writer: &'a mut Writer,
    sums: Vec<u8>,
    partial_block: Vec<u8>,
}

impl SegmentWriter<'_> {
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let (fill, rest) = bytes.split_at(bytes.len().min(BLOCK - self.partial_block.len()));
        self.partial_block.extend(fill);
        if self.partial_block.len() == BLOCK {
            let (whole, partial) = rest.split_at(rest.len() / BLOCK * BLOCK);
            self.sums.extend(block_sums(&self.partial_block).chain(block_sums(whole)).flatten());
            partial.clone_into(&mut self.partial_block);
        }
        self.writer.append(bytes)
    }
}

impl Writer {
    pub fn new(file: Arc<dyn File>, path: &Path) -> Self {
        Writer {
            file,
            path: path.to_owned(),
            buffer: holder_note(),
            flushed: 0,
            digest: blake3::Hasher::new(),
            entries: Vec::new(),
        }
    }

    fn position(&self) -> u64 {
        self.flushed + self.buffer.len() as u64
    }

    fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        while let Some(fill) = bytes.split_off(..CHUNK - self.buffer.len()) {
            self.buffer.extend(fill);
            self.write_buffer()?;
            self.hash_buffer();
            self.flushed += CHUNK as u64;
            self.buffer.clear();
        }
        self.buffer.extend(bytes);
        Ok(())
    }

    /// BLAKE3 is many times faster on long pieces than on short ones.
    fn hash_buffer(&mut self) {
        self.digest.update(&self.buffer[if self.flushed == 0 { ENVELOPE_BYTES } else { 0 }..]);
    }

    fn write_buffer(&self) -> Result<()> {
        self.file.write_at(self.flushed, &self.buffer).doing("write", &self.path)
    }

    /// Adds a copy of another file's segment, checked as it is read.
    pub fn copy(&mut self, from: &Segment) -> Result<()> {
        let mut pieces = (0..from.len()).step_by(CHUNK).map(|start| start..from.len().min(start + CHUNK));
        self.segment(*from.entry(), from.len(), |out| pieces.try_for_each(|piece| out.write(&from.copy(piece)?)))
    }

    /// Adds a segment of about `size_hint` bytes, whose data `fill` writes.
    pub fn segment(
        &mut self,
        entry: impl Into<Entry>,
        size_hint: usize,
        fill: impl FnOnce(&mut SegmentWriter) -> Result<()>,
    ) -> Result<()> {
        // A large segment starts on a page, so that checking a block touches one page, not two.
        let start = self.position().next_multiple_of(if size_hint >= 16 * BLOCK { BLOCK as u64 } else { 64 });
        self.append(&[0; BLOCK][..(start - self.position()) as usize])?;
        let mut segment = SegmentWriter { writer: self, sums: Vec::new(), partial_block: Vec::new() };
        fill(&mut segment)?;
        let SegmentWriter { mut sums, partial_block, .. } = segment;
        let data = start..self.position();
        sums.extend(block_sums(&partial_block).flatten());
        while sums.len() > SUM_BYTES {
            self.append(&sums)?;
            sums = block_sums(&sums).flatten().collect();
        }
        self.entries.push(entry.into().placed(data, sums.try_into().unwrap_or_default()));
        Ok(())
    }

    pub fn bytes(&mut self, kind: SegmentKind, bytes: &[u8]) -> Result<()> {
        self.segment((kind, 0), bytes.len(), |segment| segment.write(bytes))
    }

    /// Adds a segment of `bytes` bytes, which come in pieces.
    pub fn pieces<'a>(
        &mut self,
        kind: SegmentKind,
        bytes: usize,
        mut pieces: impl Iterator<Item = &'a [u8]>,
    ) -> Result<()> {
        self.segment((kind, 0), bytes, |segment| pieces.try_for_each(|piece| segment.write(piece)))
    }

    /// Adds a segment of items of any length: where each starts and the last ends, and then their bytes.
    pub fn blobs<'a>(
        &mut self,
        which: (SegmentKind, usize),
        mut blobs: impl Iterator<Item = &'a [u8]> + Clone,
    ) -> Result<()> {
        let size_hint = blobs.clone().take(16 * BLOCK).map(|blob| 8 + blob.len()).sum();
        self.segment(which, size_hint, |segment| {
            let mut end = 0u64;
            for len in [0].into_iter().chain(blobs.clone().map(<[u8]>::len)) {
                end += len as u64;
                segment.write(end.as_bytes())?;
            }
            blobs.try_for_each(|blob| segment.write(blob))
        })
    }

    pub fn record(&mut self, kind: SegmentKind, record: &impl serde::Serialize) -> Result<()> {
        self.bytes(kind, &encode_record(record))
    }

    /// Takes back what was written since `earlier` was cloned from this writer.
    pub fn go_back_to(&mut self, earlier: Writer) -> Result<()> {
        *self = earlier;
        self.write_buffer().and_then(|()| self.file.cut(self.position()).doing("write", &self.path))
    }

    /// Opens the segments written so far for reading.
    pub fn read_back(&self) -> Result<(Arc<Source>, Vec<Arc<Segment>>)> {
        self.write_buffer()?;
        let source = Arc::new(Source::new(self.file.clone(), &self.path, Io::Mmap)?);
        let segments = self.entries.iter().map(|&entry| Segment::new(source.clone(), entry).map(Arc::new));
        let segments = segments.collect::<Result<_>>()?;
        Ok((source, segments))
    }

    /// Ends the file, which needs this version of the format. Returns its size and digest.
    pub fn seal(mut self, version: u32) -> Result<(u64, Digest)> {
        let entries = std::mem::take(&mut self.entries);
        self.append(entries.as_bytes())?;
        self.hash_buffer();
        let digest = Digest(self.digest.finalize().into());
        self.append(&Footer::encode(entries.len(), entries.as_bytes(), digest))?;
        self.write_buffer()?;
        let bytes = self.position();
        let header: [u8; ENVELOPE_BYTES] = Header::encode(version, bytes, digest);
        self.file.write_at(0, &header).doing("write", &self.path)?;
        Ok((bytes, digest))
    }
}
