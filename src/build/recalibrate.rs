//! Measuring a finished part's recall again, on the user's own queries.

use std::sync::Arc;

use super::calibrate;
use crate::format::SegmentKind;
use crate::reader::Opened;
use crate::storage::spill::Job;
use crate::storage::{Segment, Writer};
use crate::types::{Result, Rows};

/// Writes a copy of a part that is calibrated on `queries`.
pub fn recalibrate(from: &Opened, mut writer: Writer, queries: Rows, job: &Job) -> Result<()> {
    let queries: Vec<_> = queries.iter().map(|query| (None, query)).collect();
    let is_kept = |segment: &&Arc<Segment>| {
        ![SegmentKind::FixedEfforts, SegmentKind::Calibration, SegmentKind::BucketStarts]
            .iter()
            .any(|&kind| segment.entry().is(kind, 0))
    };
    from.file.segments.iter().filter(is_kept).try_for_each(|segment| writer.copy(segment))?;
    calibrate::write(&from.reader, false, &queries, job, &mut writer)?;
    writer.seal(from.file.header.version()).map(drop)
}
