//! One input file, which can be opened any number of times, but only once at a time.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::format::Compression;
use super::{Format, ReadOptions, in_file, open_seekable, unreadable};
use crate::types::limits::MAX_INPUT_BLOCK_BYTES;
use crate::types::{Error, IoContext, Result, ensure};

pub type Text = BufReader<Box<dyn Read + Send>>;

pub struct Origin {
    pub path: PathBuf,
    pub format: Format,
    pub bytes: u64,
    pub encoding: &'static Encoding,
    pub has_bom: bool,
    compression: Option<Compression>,
    /// A pipe cannot be opened twice. Files are closed until their turn, as there may be thousands.
    copy: Option<File>,
}

fn start_of(file: impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    file.take(64).read_to_end(&mut start).map(|_| start)
}

fn decompressed(mut file: File, compression: Option<Compression>) -> io::Result<Box<dyn Read + Send>> {
    file.rewind()?;
    Ok(match compression {
        None => Box::new(file),
        Some(Compression::Gzip) => Box::new(flate2::read::MultiGzDecoder::new(file)),
        Some(Compression::Zstd) => {
            // By default it refuses what `zstd --long` writes.
            let mut decoder = zstd::Decoder::new(file)?;
            decoder.window_log_max(MAX_INPUT_BLOCK_BYTES.ilog2().min(usize::BITS - 2))?;
            Box::new(decoder)
        }
    })
}

impl Origin {
    pub fn new(path: PathBuf, options: &ReadOptions) -> Result<Self> {
        let file = open_seekable(&path)?;
        let bytes = file.metadata().doing("read", &path)?.len();
        let compression = Compression::of_content(&start_of(&file).doing("read", &path)?);
        let named = options.format.or_else(|| Format::of_name(&path));
        // A count of rows may look like anything.
        let compression =
            compression.filter(|_| named.is_none_or(Format::is_text) || Compression::of_name(&path).is_some());
        let start = file.try_clone().and_then(|file| start_of(decompressed(file, compression)?));
        let start = start.map_err(|error| in_file(&path, unreadable(error)))?;
        let format = format_of(&start, named, compression).map_err(|error| in_file(&path, error))?;

        let marked = Encoding::for_bom(&start).map(|(encoding, _)| encoding);
        let asked = options.encoding.as_ref().map(|label| {
            Encoding::for_label(label.as_bytes()).ok_or_else(|| Error::Input(format!("unknown encoding {label:?}")))
        });
        let (encoding, has_bom) = (marked.or(asked.transpose()?).unwrap_or(UTF_8), marked.is_some());
        let copy = (path == Path::new("-") || !path.is_file()).then_some(file);
        Ok(Origin { path, format, bytes, encoding, has_bom, compression, copy })
    }

    /// The file as it is, from its start.
    pub fn open(&self) -> Result<File> {
        let file = self.copy.as_ref().map_or_else(|| File::open(&self.path), File::try_clone);
        file.and_then(|mut file| file.rewind().map(|()| file)).doing("read", &self.path)
    }

    /// The text in the opened file, as UTF-8 without a byte order mark. Invalid UTF-8 is left for the reader to place.
    pub fn text(&self, file: File) -> Result<Text> {
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(Some(self.encoding).filter(|&encoding| encoding != UTF_8)).utf8_passthru(true).strip_bom(true);
        let bytes = decompressed(file, self.compression).map_err(unreadable)?;
        Ok(BufReader::with_capacity(1 << 16, Box::new(decoder.build(bytes))))
    }
}

fn format_of(start: &[u8], named: Option<Format>, compression: Option<Compression>) -> Result<Format> {
    ensure!(
        !start.starts_with(b"version https://git-lfs"),
        "this is a Git LFS pointer, not the file itself; run \"git lfs pull\""
    );
    let marked = Format::of_content(start);
    let is_zip = start.starts_with(b"PK\x03\x04") && named.is_none_or(Format::is_text);
    ensure!(!is_zip, "a .npz, .xlsx or other zip archive; unpack the .npy file from it, or save the sheet as CSV");
    let Some(format) = named.or(marked) else {
        ensure!(!start.is_empty(), "the file is empty");
        let all: Vec<&str> = Format::ALL.iter().map(|format| format.name()).collect();
        return Err(Error::Input(format!("its format is not clear; give --format, one of {}", all.join(", "))));
    };
    if let Some(marked) = marked.filter(|&marked| marked != format && !marked.is_text() && format.has_columns()) {
        return Err(Error::Input(format!(
            "its content is {marked}, not {format}; rename it, or give --format {marked}"
        )));
    }
    ensure!(
        format.is_text() || compression.is_none(),
        "a compressed {format} file cannot be read; decompress it first"
    );
    Ok(format)
}
