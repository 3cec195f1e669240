//! Opening, refreshing and describing an index.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::{Mutex, PoisonError, RwLock};

use crate::arguments::{given, handed_over, output, text};
use crate::error::{Code, Error, Result, guarded};
use crate::options::Options;

/// An open file or store. Each call sees one snapshot of it.
pub struct Index {
    latest: RwLock<engine::Index>,
    /// Held during a refresh, so that a slow one cannot undo a later one. Searches never wait for it.
    refreshing: Mutex<()>,
}

pub fn snapshot(index: Option<&Index>) -> Result<engine::Index> {
    Ok(given("index", index)?.latest.read().unwrap_or_else(PoisonError::into_inner).clone())
}

/// Opens the file or the store at a path or a URL. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lshdb_open(
    path: *const c_char,
    options: Option<&Options>,
    index: Option<&mut MaybeUninit<Option<Box<Index>>>>,
) -> Option<Box<Error>> {
    guarded(|| {
        let index = output("index", index, None)?;
        // SAFETY: the header's contract.
        let path = unsafe { text("path", path) }?;
        let opened = options.map_or_else(|| engine::Index::open(path), |options| options.0.open(path))?;
        *index = Some(Box::new(Index { latest: RwLock::new(opened), refreshing: Mutex::default() }));
        Ok(())
    })
}

/// Closes an index, which no other thread may still be using. What its searches found stays valid.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_close(index: Option<Box<Index>>) {
    guarded(|| {
        drop(index);
        Ok(())
    });
}

/// Moves to the file or the commit that is now at the path, after verifying what is new. Other threads may search meanwhile.
/// After an error the index is as it was. `moved` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_refresh(index: Option<&Index>, moved: Option<&mut MaybeUninit<bool>>) -> Option<Box<Error>> {
    guarded(|| {
        let (moved, own) = (moved.map(|moved| moved.write(false)), given("index", index)?);
        let _alone = own.refreshing.lock().unwrap_or_else(PoisonError::into_inner);
        let mut latest = snapshot(index)?;
        if latest.refresh()? {
            // The old snapshot is unmapped after the lock is let go.
            std::mem::swap(&mut *own.latest.write().unwrap_or_else(PoisonError::into_inner), &mut latest);
            moved.into_iter().for_each(|moved| *moved = true);
        }
        Ok(())
    })
}

/// Reads every byte from the disk, and checks it.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_verify(index: Option<&Index>) -> Option<Box<Error>> {
    guarded(|| Ok(snapshot(index)?.verify()?))
}

/// The number of rows.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_rows(index: Option<&Index>) -> usize {
    snapshot(index).map_or(0, |index| index.len())
}

/// The values in a vector, or the bytes in a bit string; 0 for texts and sets.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_dim(index: Option<&Index>) -> usize {
    snapshot(index).map_or(0, |index| index.dim())
}

/// What `lshdb info` prints, as JSON: the metric, the columns, the metadata, the digest and the sizes. Free it with
/// `lshdb_text_free`.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_info(index: Option<&Index>, json: Option<&mut MaybeUninit<*mut c_char>>) -> Option<Box<Error>> {
    guarded(|| {
        let json = output("json", json, std::ptr::null_mut())?;
        let info = serde_json::to_value(snapshot(index)?.info()?).map_err(|error| Error::new(Code::Io, error))?;
        *json = handed_over(&info);
        Ok(())
    })
}
