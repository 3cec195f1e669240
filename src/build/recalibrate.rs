//! Measuring a finished file's recall again, on the user's own queries.

use std::path::Path;
use std::sync::Arc;

use super::calibrate;
use crate::disk::{Disk, Draft, Io, Sealed, Writer};
use crate::format::Kind;
use crate::kernels::Kernel;
use crate::search::Part;
use crate::types::{Reporter, Result, Rows, Workers, ensure};

/// With fewer, the margin of error alone would rule out the usual recalls.
const FEWEST_QUERIES: usize = 100;

/// Replaces the file at `path` with a copy that is calibrated on `queries`.
pub fn recalibrate(disk: Arc<dyn Disk>, path: &Path, queries: Rows, threads: usize, progress: &Reporter) -> Result<()> {
    ensure!(
        queries.len() >= FEWEST_QUERIES,
        "calibrating takes at least {FEWEST_QUERIES} queries, not {}",
        queries.len()
    );
    // The lock comes first, so that the file which is read is the one that gets replaced.
    let mut writer = Writer::new(Draft::create(disk.clone(), path, true)?);
    let file = Sealed::open(&*disk, path, Io::Mmap)?;
    let part = Part::new(Kernel::chosen()?, &file.source, &file.segments)?;
    part.check_queries(queries)?;
    let stride = queries.len().div_ceil(calibrate::MOST_QUERIES);
    let queries: Vec<_> = queries.iter().step_by(stride).map(|query| (None, query)).collect();
    let calibration = calibrate::measure(&part, &queries, &Workers::new(threads, usize::MAX)?, progress)?;
    for segment in file.segments.iter().filter(|segment| !segment.entry().is(Kind::Calibration, 0)) {
        writer.copy(segment)?;
    }
    writer.record(Kind::Calibration, &calibration)?;
    writer.seal().map(drop)
}
