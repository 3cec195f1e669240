//! Bringing an index of an earlier release up to date.

use super::Store;
use crate::format::SegmentKind;
use crate::format::column_index::FEWEST_INDEXED_ROWS;
use crate::index::Index;
use crate::part::Part;
use crate::types::Result;

/// Whether this release would add anything to a part. Every trained part that it writes has a calibration, if only an
/// empty one. A part without rows may be there for its parameters, which must stay.
fn is_outdated(part: &Part) -> bool {
    let lacks = |kind| part.segments.find(kind, 0).is_none();
    let takes_indexes = part.payload_columns() > 0 && part.manifest.rows >= FEWEST_INDEXED_ROWS;
    (part.manifest.rows > 0 && !part.manifest.is_flat && lacks(SegmentKind::Calibration))
        || (takes_indexes && lacks(SegmentKind::ColumnIndex))
}

impl Index {
    /// Whether an earlier release wrote it, or a part of it, so that [`Store::upgrade`] would make it faster.
    pub fn is_outdated(&self) -> bool {
        self.0.members.iter().any(|member| is_outdated(member.part()))
    }
}

impl Store {
    /// Builds an index of an earlier release again, with all that this release adds. Returns whether there was anything
    /// to do. Ids, order, payloads and metadata stay, and readers see the old index or the new.
    ///
    /// ```
    /// # let directory = tempfile::tempdir().unwrap();
    /// # let path = directory.path().join("live");
    /// # lshdb::Store::create(&path, 2, &lshdb::BuildOptions::new(lshdb::Metric::L2))?.close()?;
    /// let was_outdated = lshdb::Store::open(&path)?.upgrade()?;
    /// # assert!(!was_outdated);
    /// # Ok::<(), lshdb::Error>(())
    /// ```
    pub fn upgrade(&self) -> Result<bool> {
        if self.index()?.is_outdated() { self.compact(true).map(|()| true) } else { Ok(false) }
    }
}
