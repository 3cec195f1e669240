//! The room on the disk for pages of distant files, which processes share.
//!
//! A file here counts with its whole length from the start, though it fills only as pages come. So nothing has to be
//! evicted from a file that is in use, and no process ever loses bytes that it has mapped.

use std::fs::{self, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use crate::storage::File;
use crate::storage::remote::cache;
use crate::types::Result;

const PAGES: &str = "pages";
/// Whoever uses `NAME.pages` holds a shared lock on `NAME.users`.
const USERS: &str = "users";

#[derive(Clone)]
pub struct Shelf {
    folder: PathBuf,
    pub limit: u64,
    /// Whether the last wait for a turn was in vain.
    is_blocked: Arc<AtomicBool>,
}

/// A file that stays for as long as this does.
pub struct Held {
    pub file: fs::File,
    pub path: PathBuf,
    _users: fs::File,
}

/// The right to add, remove or write to files.
pub struct Turn(fs::File);

impl Drop for Turn {
    fn drop(&mut self) {
        // Closing is not enough, since a child may have been forked meanwhile.
        let _ = self.0.unlock();
    }
}

fn open(path: &Path) -> io::Result<fs::File> {
    fs::OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path)
}

pub fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).and_then(|()| fs::remove_file(path.with_extension(USERS)))
}

struct Stored {
    path: PathBuf,
    bytes: u64,
    last_used: u64,
    is_in_use: bool,
}

impl Shelf {
    pub fn new(limit: u64) -> Result<Self> {
        Ok(Shelf { folder: cache::folder(PAGES)?, limit, is_blocked: Arc::default() })
    }

    /// Gives up after a while, and from then on at once, so that a process which was stopped in its turn holds up nobody for long.
    pub fn take_turn(&self) -> io::Result<Turn> {
        const PATIENCE: Duration = Duration::from_secs(2);
        let (file, start) = (open(&self.folder.join("turn"))?, Instant::now());
        let patience = if self.is_blocked.load(Relaxed) { Duration::ZERO } else { PATIENCE };
        loop {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) if start.elapsed() < patience => {
                    std::thread::sleep(Duration::from_micros(100))
                }
                locked => {
                    self.is_blocked.store(locked.is_err(), Relaxed);
                    return Ok(locked.map(|()| Turn(file))?);
                }
            }
        }
    }

    /// The file of this name. `size` is told how many bytes it may have, and says how many a new one should, if any.
    pub fn hold(&self, name: &str, size: impl FnOnce(u64) -> Option<u64>) -> io::Result<Option<Held>> {
        let (_turn, path) = (self.take_turn()?, self.folder.join(name).with_extension(PAGES));
        let (own, mut others): (Vec<_>, Vec<_>) = self.stored()?.into_iter().partition(|stored| stored.path == path);
        let room = self.limit.saturating_sub(others.iter().filter(|it| it.is_in_use).map(|it| it.bytes).sum());
        let shared = own.first().filter(|own| own.is_in_use && own.bytes <= self.limit).map(|own| own.bytes);
        let Some(bytes) = shared.or_else(|| size(room)) else { return Ok(None) };

        others.retain(|stored| !stored.is_in_use);
        others.sort_by_key(|stored| std::cmp::Reverse(stored.last_used));
        let mut left = room.saturating_sub(bytes);
        for stored in others {
            match left.checked_sub(stored.bytes) {
                Some(rest) => left = rest,
                None => remove(&stored.path)?,
            }
        }
        let (file, users) = (open(&path)?, open(&path.with_extension(USERS))?);
        users.lock_shared()?;
        let found = file.metadata()?;
        if found.len() == bytes {
            // This moves the time of its last change, which tells how long it has lain unused.
            file.set_modified(found.modified()?)?;
        } else {
            file.set_len(bytes).and_then(|()| mark_as_new(&file))?;
        }
        Ok(Some(Held { file, path, _users: users }))
    }

    pub fn has_name_that_starts(&self, start: &str) -> bool {
        let mut entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries.any(|entry| entry.file_name().as_encoded_bytes().starts_with(start.as_bytes()))
    }

    fn stored(&self) -> io::Result<Vec<Stored>> {
        let mut all = Vec::new();
        for path in fs::read_dir(&self.folder)?.flatten().map(|entry| entry.path()) {
            if path.extension().is_some_and(|extension| extension == PAGES) {
                let stamp = match fs::File::open(&path).and_then(|file| file.stamp()) {
                    Err(error) if error.kind() == ErrorKind::NotFound => continue,
                    stamp => stamp?,
                };
                let users = open(&path.with_extension(USERS))?;
                let is_in_use = users.try_lock().is_err() || users.unlock().is_err();
                all.push(Stored { path, bytes: stamp.bytes, last_used: stamp.changed, is_in_use });
            }
        }
        Ok(all)
    }
}

/// Gives a file a time of writing that it has not had, and that no write to come will give it.
pub fn mark_as_new(file: &fs::File) -> io::Result<()> {
    file.set_modified(SystemTime::now() - Duration::from_secs(60))
}
