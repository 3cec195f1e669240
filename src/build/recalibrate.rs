//! Measuring a finished part's recall again, on the user's own queries.

use super::calibrate;
use crate::disk::Writer;
use crate::format::Kind;
use crate::reader::Opened;
use crate::types::limits::DEFAULT_MEMORY;
use crate::types::{Reporter, Result, Rows, Workers};

/// Writes a copy of a part that is calibrated on `queries`.
pub fn recalibrate(
    from: &Opened,
    mut writer: Writer,
    queries: Rows,
    workers: &Workers,
    progress: &Reporter,
) -> Result<()> {
    let queries: Vec<_> = queries.iter().map(|query| (None, query)).collect();
    let calibration = calibrate::measure(&from.reader, &queries, DEFAULT_MEMORY, workers, progress)?;
    for segment in from.file.segments.iter().filter(|segment| !segment.entry().is(Kind::Calibration, 0)) {
        writer.copy(segment)?;
    }
    writer.record(Kind::Calibration, &calibration)?;
    writer.seal(from.file.header.version()).map(drop)
}
