//! Arrow IPC, as a file or as a stream.
//!
//! The library's own readers load every column of a batch, and allocate whatever it claims to need. So the messages are
//! found here, and the library decodes them.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchWriter};
use arrow_ipc::MetadataVersion;
use arrow_ipc::reader::{read_dictionary, read_footer_length, read_record_batch};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use arrow_schema::{DataType, SchemaRef, UnionMode};
use arrow_select::filter::filter_record_batch;

use super::ipc_schema::{self, IpcSchema};
use crate::io::export::Sink;
use crate::io::input::format::ARROW_MAGIC;
use crate::io::input::kept::{Rows, changed};
use crate::io::input::{Marks, check_available, check_block, unreadable};
use crate::io::table::UNREADABLE_KEY;
use crate::io::table::pandas::RangeIndex;
use crate::types::{Error, Result, ensure};

const TRUNCATED: &str = "truncated or damaged: its Arrow messages do not fit it";

/// A file, or bytes in memory.
pub trait Seekable: Read + Seek + Send {}

impl<T: Read + Seek + Send> Seekable for T {}

struct Bytes {
    file: Box<dyn Seekable>,
    length: u64,
}

impl Bytes {
    fn fill(&mut self, start: u64, bytes: &mut [u8]) -> Result<()> {
        ensure!(start.saturating_add(bytes.len() as u64) <= self.length, "{TRUNCATED}");
        self.file.seek(SeekFrom::Start(start)).and_then(|_| self.file.read_exact(bytes)).map_err(unreadable)
    }

    fn array<const N: usize>(&mut self, start: u64) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(start, &mut bytes).map(|()| bytes)
    }

    fn piece(&mut self, start: u64, length: u64) -> Result<Vec<u8>> {
        ensure!(start.saturating_add(length) <= self.length, "{TRUNCATED}");
        check_block("a header", length, "the file is damaged")?;
        let mut bytes = vec![0; length as usize];
        self.fill(start, &mut bytes).map(|()| bytes)
    }

    /// The header of the message at `start`, and where its body starts. The header is empty at the end of a stream.
    fn header(&mut self, start: u64) -> Result<(Vec<u8>, u64)> {
        // Before Arrow 0.15 the length had no marker in front of it.
        let start = if self.array(start)? == [0xff; 4] { start + 4 } else { start };
        let length = u32::from_le_bytes(self.array(start)?).into();
        Ok((self.piece(start + 4, length)?, start + 4 + length))
    }
}

enum Messages {
    /// Where each starts, as the footer of a file says.
    Listed(VecDeque<u64>),
    /// Where the next of a stream starts.
    From(u64),
}

pub struct Ipc {
    bytes: Bytes,
    messages: Messages,
    pub schema: SchemaRef,
    dictionary_ids: Vec<Vec<i64>>,
    dictionaries: HashMap<i64, ArrayRef>,
    /// Those to read, in order; at first, all.
    pub columns: Vec<usize>,
    /// How many more bytes its batches and dictionaries may hold in all, once they are decompressed.
    pub bytes_left: u64,
}

impl Ipc {
    pub fn open(file: File) -> Result<Self> {
        Ipc::of(Box::new(file))
    }

    pub fn of(mut file: Box<dyn Seekable>) -> Result<Self> {
        let mut bytes = Bytes { length: file.seek(SeekFrom::End(0)).map_err(unreadable)?, file };
        ensure!(bytes.length > 0, "the file is empty");
        let (parsed, messages) = if bytes.array::<6>(0)? == ARROW_MAGIC {
            let unfit = || Error::Input("truncated or damaged: its Arrow footer does not fit it".into());
            let end = bytes.length.checked_sub(10).ok_or_else(unfit)?;
            let length = read_footer_length(bytes.array(end)?).map_err(|_| unfit())? as u64;
            let footer = bytes.piece(end.checked_sub(length).ok_or_else(unfit)?, length)?;
            let root = arrow_ipc::root_as_footer(&footer).map_err(|_| unfit())?;
            let blocks = [root.dictionaries(), root.recordBatches()].into_iter().flatten().flatten();
            let starts = blocks.map(|block| block.offset() as u64).collect();
            (ipc_schema::parse(&footer, ipc_schema::in_footer)?, Messages::Listed(starts))
        } else {
            let (header, end) = bytes.header(0)?;
            (ipc_schema::parse(&header, ipc_schema::in_message)?, Messages::From(end))
        };
        let IpcSchema { schema, dictionaries: dictionary_ids, is_little_endian } = parsed;
        ensure!(is_little_endian, "its byte order is big-endian; read it with pyarrow and write it again");
        let columns = (0..schema.fields().len()).collect();
        Ok(Ipc {
            bytes,
            messages,
            schema: Arc::new(schema),
            dictionary_ids,
            dictionaries: HashMap::new(),
            columns,
            bytes_left: u64::MAX,
        })
    }

    pub fn batches(mut self) -> impl Iterator<Item = Result<RecordBatch>> {
        std::iter::from_fn(move || self.next_batch().transpose())
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            let start = match &mut self.messages {
                Messages::Listed(starts) => starts.pop_front(),
                Messages::From(start) => Some(*start).filter(|&start| start != self.bytes.length),
            };
            let Some(start) = start else { return Ok(None) };
            let (header, body) = self.bytes.header(start)?;
            if let (Messages::From(next), []) = (&mut self.messages, &header[..]) {
                ensure!(body == self.bytes.length, "there is more after its Arrow stream; give each stream a file");
                *next = body;
                return Ok(None);
            }
            let message = arrow_ipc::root_as_message(&header).map_err(unreadable)?;
            let body = body..body.saturating_add(message.bodyLength() as u64);
            ensure!(body.end <= self.bytes.length, "{TRUNCATED}");
            if let Messages::From(next) = &mut self.messages {
                *next = body.end;
            }
            let version = message.version();
            if let Some(batch) = message.header_as_record_batch() {
                let body = self.body(batch, body, self.wanted_buffers(batch, version))?.into();
                let (schema, columns) = (self.schema.clone(), Some(&self.columns[..]));
                let decoded = read_record_batch(&body, batch, schema, &self.dictionaries, columns, &version);
                return decoded.map(Some).map_err(unreadable);
            }
            let dictionary = message.header_as_dictionary_batch().and_then(|all| Some((all, all.data()?)));
            let (dictionary, batch) = dictionary.ok_or_else(|| unreadable("it has a message that holds no rows"))?;
            if self.columns.iter().any(|&column| self.dictionary_ids[column].contains(&dictionary.id())) {
                let body = self.body(batch, body, Vec::new())?.into();
                read_dictionary(&body, dictionary, &self.schema, &mut self.dictionaries, &version)
                    .map_err(unreadable)?;
            }
        }
    }

    /// For each of a batch's buffers, whether it belongs to a column that is read.
    fn wanted_buffers(&self, batch: arrow_ipc::RecordBatch, version: MetadataVersion) -> Vec<bool> {
        let all = batch.buffers().map_or(0, |buffers| buffers.len());
        let (mut variadic, mut wanted) = (batch.variadicBufferCounts().into_iter().flatten(), Vec::new());
        for (column, field) in self.schema.fields().iter().enumerate() {
            let end = wanted.len().saturating_add(buffer_count(field.data_type(), version, &mut variadic));
            wanted.resize(end.min(all), self.columns.binary_search(&column).is_ok());
        }
        wanted
    }

    /// The body at `span`. Buffers that are not wanted are left as zeros, which take no memory until they are touched.
    fn body(&mut self, batch: arrow_ipc::RecordBatch, span: Range<u64>, wanted: Vec<bool>) -> Result<Vec<u8>> {
        let (mut pieces, mut decoded_bytes) = (Vec::new(), 0u64);
        for (buffer, place) in batch.buffers().into_iter().flatten().zip(0..) {
            let (start, length) = (buffer.offset() as u64, buffer.length() as u64);
            ensure!(start.saturating_add(length) <= span.end - span.start, "{TRUNCATED}");
            if length > 0 && wanted.get(place) != Some(&false) {
                // A compressed buffer starts with its plain length.
                let plain = batch.compression().map(|_| self.bytes.array(span.start + start)).transpose()?;
                let plain = plain.map_or(0, i64::from_le_bytes).max(0) as u64;
                decoded_bytes = decoded_bytes.saturating_add(plain.max(length));
                pieces.push(start as usize..(start + length) as usize);
            }
        }
        let advice = "write it in smaller batches, or as Parquet";
        check_block("a record batch", decoded_bytes, advice)?;
        self.bytes_left = self.bytes_left.checked_sub(decoded_bytes).ok_or_else(too_large)?;
        check_available("a record batch", span.end - span.start, advice)?;
        let mut body = vec![0; (span.end - span.start) as usize];
        for piece in pieces {
            self.bytes.fill(span.start + piece.start as u64, &mut body[piece])?;
        }
        Ok(body)
    }
}

pub fn too_large() -> Error {
    Error::Input("it is over the limit once it is unpacked; send it in pieces".into())
}

/// How many buffers a column of this type has in a batch. `variadic` gives the counts of the views' data buffers.
fn buffer_count(found: &DataType, version: MetadataVersion, variadic: &mut dyn Iterator<Item = i64>) -> usize {
    use DataType::*;
    let (own, members) = match found {
        Null => (0, vec![]),
        Utf8 | LargeUtf8 | Binary | LargeBinary => (3, vec![]),
        Utf8View | BinaryView => ((variadic.next().unwrap_or(0) as usize).saturating_add(2), vec![]),
        List(item) | LargeList(item) | Map(item, _) => (2, vec![item]),
        ListView(item) | LargeListView(item) => (3, vec![item]),
        FixedSizeList(item, _) => (1, vec![item]),
        Struct(members) => (1, members.iter().collect()),
        RunEndEncoded(ends, values) => (0, vec![ends, values]),
        Union(members, mode) => {
            let own = 1 + usize::from(*mode == UnionMode::Dense) + usize::from(version < MetadataVersion::V5);
            (own, members.iter().map(|(_, member)| member).collect())
        }
        _ => (2, vec![]),
    };
    members
        .into_iter()
        .map(|member| buffer_count(member.data_type(), version, variadic))
        .fold(own, usize::saturating_add)
}

/// Refuses a file that could not be written again whole.
pub fn check_keep(file: File) -> Result<()> {
    for field in Ipc::open(file)?.schema.fields() {
        if let Some(cause) = field.metadata().get(UNREADABLE_KEY) {
            return Err(Error::Input(format!("column {:?} cannot be kept, as {cause}; Parquet can", field.name())));
        }
    }
    Ok(())
}

pub fn keep(file: File, rows: Rows, marks: Option<Marks>, sink: &mut Sink) -> Result<()> {
    let file = Ipc::open(file)?;
    // With rows missing, a range no longer gives the labels.
    let range = RangeIndex::of(&file.schema).filter(|_| marks.is_none());
    let schema = range.as_ref().map_or_else(|| file.schema.clone(), |range| range.stored_in(&file.schema).into());
    let schema = marks.map_or(schema, |marks| marks.added_to(&file.schema).into());
    let (is_file, mut first) = (matches!(file.messages, Messages::Listed(_)), 0);
    let batches = file.batches().map(|batch| {
        let mut batch = batch?;
        let numbers = first..first + batch.num_rows() as u64;
        first = numbers.end;
        if let Some(marks) = marks {
            ensure!(numbers.end <= rows.len() as u64, "{}", changed());
            let columns = [batch.columns(), &marks.arrays(numbers.start as usize..numbers.end as usize)?].concat();
            batch = RecordBatch::try_new(schema.clone(), columns).map_err(unreadable)?;
        } else if let Some(range) = &range {
            let labels: arrow_array::Int64Array = numbers.map(|row| range.label(row) as i64).collect();
            let columns = [batch.columns(), &[Arc::new(labels)]].concat();
            batch = RecordBatch::try_new(schema.clone(), columns).map_err(unreadable)?;
        }
        Ok(batch)
    });
    if is_file {
        copy(batches, rows, FileWriter::try_new(sink, &schema).map_err(unreadable)?)?;
    } else {
        copy(batches, rows, StreamWriter::try_new(sink, &schema).map_err(unreadable)?)?;
    }
    range.map_or(Ok(()), |range| range.check_length(rows.len() as u64))
}

fn copy(
    batches: impl Iterator<Item = Result<RecordBatch>>,
    mut rows: Rows,
    mut writer: impl RecordBatchWriter,
) -> Result<()> {
    for batch in batches {
        let batch = batch?;
        let kept = rows.split_off(..batch.num_rows()).ok_or_else(changed)?;
        let batch = filter_record_batch(&batch, &BooleanArray::from(kept.to_vec()));
        batch.and_then(|batch| writer.write(&batch)).map_err(unreadable)?;
    }
    writer.close().map_err(unreadable)
}
