//! The largest sizes that lshdb accepts.

/// Values in a row.
pub const MAX_DIM: usize = 65_536;
/// Rows in one file, and so also the largest `k`.
pub const MAX_ROWS: usize = u32::MAX as usize - 1;
/// Bytes in a string id.
pub const MAX_ID_BYTES: usize = 4096;
/// Bytes of metadata, keys and values together.
pub const MAX_META_BYTES: usize = 1 << 20;
/// Hash tables in an index.
pub const MAX_TABLES: usize = 256;
/// Hash values joined into one bucket key.
pub const MAX_KEY_BITS: usize = 64;
/// Bits in the code that every table of a family shares.
pub const MAX_CODE_BITS: usize = 4096;
/// Threads for one call.
pub const MAX_THREADS: usize = 1024;
/// Payload columns in an index.
pub const MAX_COLUMNS: usize = 1024;
/// Bytes in a column's name.
pub const MAX_NAME_BYTES: usize = 1024;
/// Bytes in one row's payload.
pub const MAX_PAYLOAD_BYTES: usize = 64 << 20;
/// How deeply the lists and records of a payload value may nest.
pub const MAX_VALUE_NESTING: usize = 127;
/// Bytes in one line of text, or one row of CSV or Parquet, which is held in memory whole.
pub const MAX_INPUT_ROW_BYTES: usize = 256 << 20;
/// Cells or members in one row of CSV or JSON Lines.
pub const MAX_TEXT_ROW_CELLS: usize = 2 * MAX_DIM;
/// Items in a set that is read from its text.
pub const MAX_TEXT_SET_ITEMS: usize = 1 << 23;
/// Bytes in one text or set.
pub const MAX_DOCUMENT_BYTES: usize = 1 << 30;
/// Bytes of a job's memory that each byte of its longest text or set needs. So the default allows one of 64 MiB.
pub const MEMORY_PER_DOCUMENT_BYTE: usize = 16;
/// Bytes in a piece of an input file that is held whole: an Arrow record batch, an HDF5 chunk, or the window of zstd.
pub const MAX_INPUT_BLOCK_BYTES: u64 = 2 << 30;
/// Bytes in the datasets of an HDF5 file that is written again without its duplicates.
pub const MAX_KEPT_HDF5_BYTES: u64 = 4 << 30;
/// Characters or words in a shingle.
pub const MAX_SHINGLE: usize = 256;
/// Bytes in a filter's text.
pub const MAX_FILTER_BYTES: usize = 1 << 20;
/// Names, keywords, operators and brackets in a filter. The items of a list do not count.
pub const MAX_FILTER_WORDS: usize = 2000;
/// How deeply a filter may nest.
pub const MAX_FILTER_NESTING: usize = 64;
/// Groups on the pages before a cursor.
pub const MAX_GROUPS_PASSED: usize = 100_000;
/// Rows from which diverse results are chosen. Each result is measured against them all.
pub const MAX_CANDIDATES: usize = 10_000;
/// Keys whose last transaction a store remembers, to know it if it comes again.
pub const MAX_KEYS_REMEMBERED: usize = 65_536;
/// Bytes of memory that a job works within, unless it is given a budget.
pub const DEFAULT_MEMORY: usize = 1 << 30;
/// The smallest budget, in bytes.
pub const LEAST_MEMORY: usize = 16 << 20;
