//! What a simulated disk holds at one instant, and what a power cut leaves of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The most that is written atomically.
const SECTOR: usize = 512;

#[derive(Clone)]
pub enum Edit {
    Write(usize, Arc<[u8]>),
    Resize(usize),
}

impl Edit {
    fn apply(&self, bytes: &mut Arc<Vec<u8>>) {
        let bytes = Arc::make_mut(bytes);
        match self {
            Edit::Resize(len) => bytes.resize(*len, 0),
            Edit::Write(offset, new) => {
                bytes.resize(bytes.len().max(offset + new.len()), 0);
                bytes[*offset..][..new.len()].copy_from_slice(new);
            }
        }
    }

    /// All of the edit, none of it, or some of its sectors.
    fn remains(&self, rng: &mut ChaCha8Rng) -> Vec<Edit> {
        match (self, rng.random_range(0..3)) {
            (_, 0) => Vec::new(),
            (Edit::Write(offset, bytes), 1) => {
                let (head, rest) = bytes.split_at(bytes.len().min(SECTOR - offset % SECTOR));
                let starts = (offset + head.len()..).step_by(SECTOR);
                let sectors = [(*offset, head)].into_iter().chain(starts.zip(rest.chunks(SECTOR)));
                sectors.filter(|_| rng.random()).map(|(start, sector)| Edit::Write(start, sector.into())).collect()
            }
            _ => vec![self.clone()],
        }
    }
}

#[derive(Clone, Default)]
pub struct Inode {
    /// What a read sees.
    pub cached: Arc<Vec<u8>>,
    pub edits: u64,
    durable: Arc<Vec<u8>>,
    unsynced: Vec<Edit>,
}

impl Inode {
    pub fn edit(&mut self, edit: Edit) {
        edit.apply(&mut self.cached);
        self.edits += 1;
        self.unsynced.push(edit);
    }

    pub fn sync(&mut self) {
        self.unsynced.drain(..).for_each(|edit| edit.apply(&mut self.durable));
    }

    /// As Linux does after a failed sync: the pages can still be read, but no later sync writes them.
    pub fn forget_unsynced(&mut self) {
        self.unsynced.retain(|edit| matches!(edit, Edit::Resize(_)));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Node {
    Directory,
    File(usize),
}

type Names = BTreeMap<PathBuf, Node>;
/// Names of one directory that change together. `None` removes one.
type Naming = Vec<(PathBuf, Option<Node>)>;

fn rename(names: &mut Names, naming: &Naming) {
    for (path, node) in naming {
        match node {
            Some(node) => names.insert(path.clone(), *node),
            None => names.remove(path),
        };
    }
}

/// What a power cut takes of all that was not synced.
#[derive(Debug, Clone, Copy)]
pub enum Loss {
    Everything,
    /// The files' bytes, but not their names.
    Bytes,
    /// Each change is dropped, torn or kept by chance, and writes land in any order.
    Chance(u64),
}

/// Cheap to clone. A clone is also what a killed process leaves.
#[derive(Clone, Default)]
pub struct Image {
    pub inodes: Vec<Inode>,
    pub names: Names,
    durable: Names,
    unsynced: Vec<Naming>,
}

impl Image {
    pub fn name(&mut self, naming: &[(&Path, Option<Node>)]) {
        let naming = naming.iter().map(|&(path, node)| (path.to_owned(), node)).collect();
        rename(&mut self.names, &naming);
        self.unsynced.push(naming);
    }

    pub fn sync_directory(&mut self, directory: &Path) {
        for naming in self.unsynced.extract_if(.., |naming| naming[0].0.parent() == Some(directory)) {
            rename(&mut self.durable, &naming);
        }
    }

    pub fn after_power_cut(&self, loss: Loss) -> Image {
        let mut rng = if let Loss::Chance(seed) = loss { Some(ChaCha8Rng::seed_from_u64(seed)) } else { None };
        let mut names = self.durable.clone();
        for naming in &self.unsynced {
            if rng.as_mut().map_or(matches!(loss, Loss::Bytes), |rng| rng.random()) {
                rename(&mut names, naming);
            }
        }
        let mut image = Image::default();
        // A directory comes before its files, which are lost with it.
        for (path, mut node) in names {
            if path.parent().is_some_and(|parent| parent.parent().is_some() && !image.names.contains_key(parent)) {
                continue;
            }
            if let Node::File(inode) = &mut node {
                let Inode { durable, unsynced, .. } = &self.inodes[*inode];
                let mut durable = durable.clone();
                if let Some(rng) = &mut rng {
                    let mut edits: Vec<Edit> = unsynced.iter().flat_map(|edit| edit.remains(rng)).collect();
                    edits.shuffle(rng);
                    edits.iter().for_each(|edit| edit.apply(&mut durable));
                }
                *inode = image.inodes.len();
                image.inodes.push(Inode { cached: durable.clone(), durable, ..Inode::default() });
            }
            image.names.insert(path, node);
        }
        Image { durable: image.names.clone(), ..image }
    }

    pub fn file(&mut self, path: &Path) -> &mut Inode {
        let Node::File(inode) = self.names[path] else { panic!("{} is a directory", path.display()) };
        &mut self.inodes[inode]
    }

    /// A hash of all that can be read.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = xxhash_rust::xxh3::Xxh3::new();
        for (path, node) in &self.names {
            hasher.update(path.as_os_str().as_encoded_bytes());
            if let Node::File(inode) = node {
                hasher.update(&self.inodes[*inode].cached);
            }
        }
        hasher.digest()
    }
}
