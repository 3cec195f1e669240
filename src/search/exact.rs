//! Exact search: every row is either measured, or proven too far.

use super::screen::Screen;
use super::{Nearest, Part};
use crate::types::{Position, Result, Route};

/// Rows are taken this many bytes at a time, so that they stay in the cache from one query to the next.
const TILE_BYTES: usize = 128 << 10;
/// With fewer queries, rounding a row costs more than the screen saves.
const FEWEST_SCREENED: usize = 24;

pub fn scan(part: &Part, searches: &mut [Nearest]) -> Result<()> {
    let (rows, row_bytes) = (part.manifest.hashed_rows(), part.manifest.row_bytes());
    let mut screen = (searches.len() >= FEWEST_SCREENED).then(|| Screen::new(part, searches));
    let tile_rows = (TILE_BYTES / row_bytes).clamp(1, 256);
    for start in (0..rows).step_by(tile_rows) {
        let tile = part.rows(start..rows.min(start + tile_rows))?;
        if let Some(screen) = &mut screen {
            screen.offer(start as Position, &tile, searches)?;
            continue;
        }
        for nearest in searches.iter_mut() {
            tile.chunks_exact(row_bytes)
                .zip(start as Position..)
                .try_for_each(|(row, position)| nearest.offer(position, row))?;
        }
    }
    for nearest in searches {
        // The screen depends on the company that a query keeps, so count every row as read either way.
        (nearest.work.route, nearest.work.rows_read) = (Route::Exact, rows);
    }
    Ok(())
}
