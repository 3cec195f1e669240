//! Where a path leads, found once.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Directory, HERE};

/// A name in a directory that is held open. A later move, a changed link or a new working directory does not shift it.
#[derive(Clone)]
pub struct Place {
    pub directory: Arc<dyn Directory>,
    pub name: PathBuf,
}

/// The directory that holds `path`.
fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new(HERE))
}

/// How an output lies to an index that it must not harm.
#[derive(PartialEq)]
pub enum Overlap {
    Apart,
    Same,
    /// In the directory of a store.
    Inside,
}

impl Overlap {
    pub fn of(root: &dyn Directory, output: &Path, index: &Path) -> Self {
        let Ok(Some(own)) = root.identity(index) else { return Overlap::Apart };
        let is_own = |directory: &dyn Directory, name: &Path| directory.identity(name).ok() == Some(Some(own));
        if is_own(root, output) {
            Overlap::Same
        } else if Place::find(root, output).is_ok_and(|place| is_own(&*place.directory, HERE.as_ref())) {
            Overlap::Inside
        } else {
            Overlap::Apart
        }
    }
}

impl Place {
    /// Follows links to their end, where there may be nothing yet. Renaming a file over a link would replace the link.
    pub fn find(from: &dyn Directory, path: &Path) -> io::Result<Self> {
        /// As many as Linux follows.
        const MOST_LINKS: usize = 40;
        let split = |from: &dyn Directory, path: &Path| {
            let name = path.file_name().ok_or(io::ErrorKind::NotFound)?.into();
            from.open_directory(directory_of(path)).map(|directory| Place { directory, name })
        };
        let mut place = split(from, path)?;
        for _ in 0..MOST_LINKS {
            let Some(target) = place.directory.read_link(&place.name)? else { return Ok(place) };
            place = split(&*place.directory, &target)?;
        }
        Err(io::Error::other("too many levels of symbolic links"))
    }

    /// The absolute path that messages show.
    pub fn path(&self) -> PathBuf {
        self.directory.path_of(&self.name)
    }

    /// Another name in the same directory.
    pub fn beside(&self, name: impl Into<PathBuf>) -> Self {
        Place { directory: self.directory.clone(), name: name.into() }
    }
}
