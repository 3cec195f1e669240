//! The formats of input files, by their names and by their first bytes.

use std::path::Path;

use crate::types::named;

named! {
    /// The format of an input file.
    Format as "format" {
        /// A NumPy array.
        Npy = "npy",
        /// Rows of float32, each after its length.
        Fvecs = "fvecs",
        /// Rows of bytes, each after its length.
        Bvecs = "bvecs",
        /// The counts of rows and dimensions, and then float32.
        Fbin = "fbin",
        /// The same, with unsigned bytes.
        U8bin = "u8bin",
        /// The same, with signed bytes.
        I8bin = "i8bin",
        /// Apache Parquet.
        Parquet = "parquet",
        /// Arrow IPC, as a file or as a stream.
        Arrow = "arrow",
        /// One JSON value a line.
        Jsonl = "jsonl",
        /// A table with commas, semicolons, tabs or bars between its cells.
        Csv = "csv",
        /// A table with tabs.
        Tsv = "tsv",
        /// One text, vector, or word with its vector a line.
        Txt = "txt",
        /// A dataset in an HDF5 file.
        Hdf5 = "hdf5",
        /// A tensor in a safetensors file.
        Safetensors = "safetensors",
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

impl Format {
    /// The format that a file's name gives, behind any `.gz` or `.zst`.
    pub fn of_name(path: &Path) -> Option<Format> {
        let plain = if Compression::of_name(path).is_some() { Path::new(path.file_stem()?) } else { path };
        match &*extension(plain) {
            "pq" => Some(Format::Parquet),
            "feather" | "ipc" | "arrows" => Some(Format::Arrow),
            "ndjson" | "json" => Some(Format::Jsonl),
            "vec" => Some(Format::Txt),
            "h5" => Some(Format::Hdf5),
            other => other.parse().ok(),
        }
    }

    /// For a file whose name says nothing. Tables and lines of text look alike, so they are never guessed.
    pub(super) fn of_content(start: &[u8]) -> Option<Format> {
        let marks: [(&[u8], Format); 7] = [
            (NPY_MAGIC, Format::Npy),
            (b"PAR1", Format::Parquet),
            (ARROW_MAGIC, Format::Arrow),
            (b"\xff\xff\xff\xff", Format::Arrow),
            (b"\x89HDF", Format::Hdf5),
            (b"{\"", Format::Jsonl),
            (b"\xef\xbb\xbf{\"", Format::Jsonl),
        ];
        marks.into_iter().find(|(mark, _)| start.starts_with(mark)).map(|(_, format)| format)
    }

    pub(super) fn is_text(self) -> bool {
        matches!(self, Format::Jsonl | Format::Csv | Format::Tsv | Format::Txt)
    }

    pub(super) fn has_columns(self) -> bool {
        self.is_text() || matches!(self, Format::Parquet | Format::Arrow)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    pub fn of_name(path: &Path) -> Option<Self> {
        match &*extension(path) {
            "gz" => Some(Compression::Gzip),
            "zst" | "zstd" => Some(Compression::Zstd),
            _ => None,
        }
    }

    pub fn of_content(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, 8, ..] => Some(Compression::Gzip),
            // The second is a frame to skip, with which `pzstd` starts.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => Some(Compression::Zstd),
            _ => None,
        }
    }
}

/// How a `.npy` file starts.
pub(super) const NPY_MAGIC: &[u8] = b"\x93NUMPY";
/// How an Arrow IPC file starts, unlike a stream.
pub(super) const ARROW_MAGIC: &[u8] = b"ARROW1";
