//! Exact search: every row is either measured, or proven too far.

use super::screen::Screen;
use super::{FilterMethod, Nearest, sets};
use crate::part::{DISTANT_BYTES_AHEAD, Part};
use crate::types::{Position, Result, RowKind, checkpoint};

/// Rows are taken this many bytes at a time, so that they stay in the cache from one query to the next.
const TILE_BYTES: usize = 128 << 10;
const TILES_AHEAD: usize = 8;
/// With fewer queries, rounding a row costs more than the screen saves.
const FEWEST_SCREENED: usize = 24;

pub fn scan(part: &Part, searches: &mut [Nearest]) -> Result<()> {
    if part.manifest.row_kind() == RowKind::Documents {
        return scan_sets(part, &mut Vec::from_iter(searches));
    }
    let (rows, row_bytes) = (part.manifest.hashed_rows(), part.manifest.row_bytes());
    // The searches of one call share their mask. Where it admits few rows, only those are read.
    if let Some(mask) = searches.first().and_then(Nearest::mask).filter(|mask| mask.expected_rows() < rows / 4) {
        return scan_each(part, &mask.list()?, searches);
    }
    let mut screen = (searches.len() >= FEWEST_SCREENED && part.manifest.row_kind() == RowKind::Vectors)
        .then(|| Screen::new(part, searches));
    let tile_rows = (TILE_BYTES / row_bytes).clamp(1, 256);
    for start in (0..rows).step_by(tile_rows) {
        checkpoint()?;
        if part.is_distant() && !part.vectors.is_at_hand(start * row_bytes..rows.min(start + tile_rows) * row_bytes) {
            part.vectors.request(start * row_bytes..(rows * row_bytes).min(start * row_bytes + DISTANT_BYTES_AHEAD));
        } else if part.is_cold() {
            let later = (start + TILES_AHEAD * tile_rows).min(rows);
            part.vectors.request(later * row_bytes..rows.min(later + tile_rows) * row_bytes);
        }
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
    // The screen depends on the company that a query keeps, so count every row as read either way.
    searches.iter_mut().for_each(|nearest| nearest.work.rows_read = rows);
    Ok(())
}

fn scan_each(part: &Part, positions: &[Position], searches: &mut [Nearest]) -> Result<()> {
    const BYTES_AHEAD: usize = 8 << 10;
    let ahead = (BYTES_AHEAD / part.manifest.row_bytes()).clamp(4, 24);
    searches.iter_mut().for_each(|nearest| nearest.filter_by(FilterMethod::ListRows));
    part.request_rows(positions.iter().copied());
    positions.iter().take(ahead).for_each(|&position| part.prefetch_row(position));
    for (number, &position) in positions.iter().enumerate() {
        positions.get(number + ahead).into_iter().for_each(|&later| part.prefetch_row(later));
        checkpoint()?;
        let row = part.row(position)?;
        searches.iter_mut().try_for_each(|nearest| nearest.offer_admitted(position, &row))?;
    }
    Ok(())
}

/// The searches share their mask.
pub fn scan_sets(part: &Part, searches: &mut [&mut Nearest]) -> Result<()> {
    searches.iter_mut().for_each(|nearest| nearest.filter_by(FilterMethod::ListRows));
    match searches.first().and_then(|nearest| nearest.mask()) {
        Some(mask) => sets::scan(part, mask.positions(), searches, &|_, _| Ok(true)),
        None => sets::scan(part, 0..part.manifest.hashed_rows() as Position, searches, &|_, _| Ok(true)),
    }
}
