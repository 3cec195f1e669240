//! Builds on a disk that records each step, and fails the one that it is told to.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use super::{BuildOptions, Builder};
use crate::build::Built;
use crate::disk::{Disk, File, Mapping, OsDisk, PathKind, Stamp};
use crate::types::{Error, Metric, Result, Rows};

#[derive(Clone)]
struct FaultyDisk {
    steps: Arc<Mutex<Vec<&'static str>>>,
    fails: Arc<dyn Fn(usize) -> bool + Send + Sync>,
}

struct FaultyFile(FaultyDisk, Box<dyn File>);

impl FaultyDisk {
    /// Fails the steps whose number, from 0, passes `fails`.
    fn new(fails: impl Fn(usize) -> bool + Send + Sync + 'static) -> Self {
        FaultyDisk { steps: Arc::default(), fails: Arc::new(fails) }
    }

    fn step(&self, name: &'static str) -> io::Result<()> {
        let mut steps = self.steps.lock().unwrap();
        steps.push(name);
        if (self.fails)(steps.len() - 1) { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn steps(&self) -> Vec<&'static str> {
        self.steps.lock().unwrap().clone()
    }

    fn wrap(&self, file: Box<dyn File>) -> Box<dyn File> {
        Box::new(FaultyFile(self.clone(), file))
    }
}

impl Disk for FaultyDisk {
    fn kind(&self, path: &Path) -> io::Result<PathKind> {
        self.step("kind").and_then(|()| OsDisk.kind(path))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        self.step("open").and_then(|()| Ok(self.wrap(OsDisk.open(path)?)))
    }

    fn create_locked(&self, path: &Path) -> io::Result<Option<Box<dyn File>>> {
        self.step("create").and_then(|()| Ok(OsDisk.create_locked(path)?.map(|file| self.wrap(file))))
    }

    fn create_scratch(&self, directory: &Path) -> io::Result<Box<dyn File>> {
        self.step("create scratch").and_then(|()| Ok(self.wrap(OsDisk.create_scratch(directory)?)))
    }

    fn rename(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()> {
        self.step("rename").and_then(|()| OsDisk.rename(from, to, replace))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.step("remove").and_then(|()| OsDisk.remove(path))
    }

    fn sync_directory(&self, directory: &Path) -> io::Result<()> {
        assert!(directory.join(NAME).exists(), "{} does not hold the index", directory.display());
        self.step("sync directory")
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        OsDisk.create_directory(path)
    }

    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        OsDisk.remove_directory(path)
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<std::ffi::OsString>> {
        OsDisk.list(directory)
    }

    fn write_database(&self, options: &redb::Builder, path: &Path) -> Result<redb::Database, redb::DatabaseError> {
        OsDisk.write_database(options, path)
    }

    fn read_database(
        &self,
        options: &redb::Builder,
        path: &Path,
    ) -> Result<redb::ReadOnlyDatabase, redb::DatabaseError> {
        OsDisk.read_database(options, path)
    }

    fn copy_permissions(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.step("copy permissions").and_then(|()| OsDisk.copy_permissions(from, to))
    }
}

impl File for FaultyFile {
    fn stamp(&self) -> io::Result<Stamp> {
        self.0.step("stamp").and_then(|()| self.1.stamp())
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.0.step("read").and_then(|()| self.1.read_at(offset, buffer))
    }

    /// A write that fails gets half way, as on a disk that fills up.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let outcome = self.0.step("write");
        self.1.write_at(offset, if outcome.is_ok() { bytes } else { &bytes[..bytes.len() / 2] }).and(outcome)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.step("sync")
    }

    fn map(&self) -> io::Result<Mapping> {
        self.0.step("map").and_then(|()| self.1.map())
    }
}

const NAME: &str = "a.lsh";
const OLD: &[u8] = b"the old index";
const DIM: usize = 4096;

/// A directory with a file to replace.
struct Site {
    directory: tempfile::TempDir,
    path: PathBuf,
}

impl Site {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join(NAME);
        fs::write(&path, OLD).unwrap();
        Site { directory, path }
    }

    fn start(&self, disk: &FaultyDisk) -> Result<Builder> {
        let options = BuildOptions { force: true, threads: 1, ..BuildOptions::new(Metric::L2) };
        Builder::create_on(Arc::new(disk.clone()), &self.path, DIM, &options)
    }

    fn build(&self, disk: &FaultyDisk) -> Result<Built> {
        let mut builder = self.start(disk)?;
        builder.add(Rows::new(&values(), DIM)?)?;
        builder.finish()
    }

    fn content(&self) -> Vec<u8> {
        fs::read(&self.path).unwrap()
    }

    fn files(&self) -> usize {
        fs::read_dir(self.directory.path()).unwrap().count()
    }
}

/// Over two megabytes, so that neither the spool nor the index goes to the disk in one write.
fn values() -> Vec<f32> {
    (0..130 * DIM).map(|i| (i * i % 1009) as f32 / 7.0).collect()
}

/// The steps of a build in which none fails, and the file that it makes.
fn sound_build() -> (Vec<&'static str>, Vec<u8>) {
    let (site, disk) = (Site::new(), FaultyDisk::new(|_| false));
    site.build(&disk).unwrap();
    (disk.steps(), site.content())
}

#[test]
fn a_build_ends_by_syncing_the_file_then_renaming_it_then_syncing_the_directory() {
    let steps = sound_build().0;
    assert!(steps.ends_with(&["write", "sync", "rename", "sync directory"]), "{steps:?}");
    assert_eq!(steps.iter().filter(|&&step| step == "rename").count(), 1);
}

#[test]
fn a_failure_at_any_step_leaves_the_old_file_or_says_that_the_outcome_is_unknown() {
    let (steps, new) = sound_build();
    for (failing, step) in steps.into_iter().enumerate() {
        let site = Site::new();
        match site.build(&FaultyDisk::new(move |step| step == failing)).unwrap_err() {
            Error::OutcomeUnknown { .. } => assert!(step == "sync directory" && site.content() == new),
            Error::Io { source, .. } if source.kind() == io::ErrorKind::StorageFull => {
                assert!(site.content() == OLD, "step {failing}, {step}");
            }
            other => panic!("step {failing}, {step}: {other:?}"),
        }
        assert_eq!(site.files(), 1, "step {failing}, {step}");
    }
}

#[test]
fn what_is_left_on_a_disk_that_died_at_any_step_goes_with_the_next_writer() {
    let (steps, mut leftovers) = (sound_build().0, 0);
    for dying in 0..steps.len() - 1 {
        let site = Site::new();
        site.build(&FaultyDisk::new(move |step| step >= dying)).unwrap_err();
        leftovers += site.files() - 1;
        drop(site.start(&FaultyDisk::new(|_| false)).unwrap());
        assert!(site.files() == 1 && site.content() == OLD, "step {dying}");
    }
    assert!(leftovers > 0);
}

#[test]
fn a_batch_that_the_disk_refused_can_be_added_again() {
    let (steps, new) = sound_build();
    let first_of_add = steps.iter().position(|&step| step == "create scratch").unwrap() + 1;
    for failing in [first_of_add, first_of_add + 1] {
        let (site, values) = (Site::new(), values());
        let mut builder = site.start(&FaultyDisk::new(move |step| step == failing)).unwrap();
        builder.add(Rows::new(&values, DIM).unwrap()).unwrap_err();
        builder.add(Rows::new(&values, DIM).unwrap()).unwrap();
        builder.finish().unwrap();
        assert!(site.content() == new);
    }
}
