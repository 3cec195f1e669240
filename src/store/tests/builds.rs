//! Builds of a file so large that neither the spool nor the index goes to the disk in one write.

use std::path::Path;

use super::disk::{Fault, Simulated, Step};
use super::driver::PATH;
use crate::storage::Directory;
use crate::{BuildOptions, Builder, Built, Error, Metric, Result, Rows};

const OLD: &[u8] = b"the old index";
const DIM: usize = 4096;

/// A disk with a file to replace.
fn disk_with(fault: Option<Fault>) -> Simulated {
    let disk = Simulated::default();
    disk.create_locked(Path::new(PATH), None).unwrap().unwrap().write_at(0, OLD).unwrap();
    disk.set_fault(fault);
    disk
}

fn start(disk: &Simulated) -> Result<Builder> {
    let options = BuildOptions { force: true, threads: 1, ..BuildOptions::new(Metric::L2) };
    Builder::create_on(disk, Path::new(PATH), DIM, &options)
}

fn values() -> Vec<f32> {
    (0..130 * DIM).map(|i| (i * i % 1009) as f32 / 7.0).collect()
}

fn build(disk: &Simulated) -> Result<Built> {
    let mut builder = start(disk)?;
    builder.add(Rows::new(&values(), DIM)?)?;
    builder.finish()
}

fn content(disk: &Simulated) -> Vec<u8> {
    disk.image().file(Path::new(PATH)).cached.to_vec()
}

fn files(disk: &Simulated) -> usize {
    disk.image().names.len()
}

/// The steps of a build in which none fails, and the file that it makes.
fn sound_build() -> (Vec<Step>, Vec<u8>) {
    let disk = disk_with(None);
    build(&disk).unwrap();
    let steps = disk.machine().steps.clone();
    (steps, content(&disk))
}

#[test]
fn a_build_ends_by_syncing_the_file_then_renaming_it_then_syncing_the_directory() {
    let steps = sound_build().0;
    assert!(steps.ends_with(&[Step::Write, Step::Sync, Step::Rename, Step::SyncDirectory]), "{steps:?}");
    assert_eq!(steps.iter().filter(|&&step| step == Step::Rename).count(), 1);
}

#[test]
fn a_failure_at_any_step_leaves_the_old_file_or_says_that_the_outcome_is_unknown() {
    let (steps, new) = sound_build();
    for (failing, step) in steps.into_iter().enumerate() {
        let disk = disk_with(Some(Fault::Error(failing)));
        match build(&disk).unwrap_err() {
            Error::OutcomeUnknown { .. } => assert!(step == Step::SyncDirectory && content(&disk) == new),
            Error::Io { .. } => assert!(content(&disk) == OLD, "step {failing}, {step:?}"),
            other => panic!("step {failing}, {step:?}: {other:?}"),
        }
        assert_eq!(files(&disk), 1, "step {failing}, {step:?}");
    }
}

#[test]
fn what_is_left_on_a_disk_that_died_at_any_step_goes_with_the_next_writer() {
    let (steps, mut leftovers) = (sound_build().0, 0);
    for dying in 0..steps.len() - 1 {
        let disk = disk_with(Some(Fault::Dead(dying)));
        build(&disk).unwrap_err();
        leftovers += files(&disk) - 1;
        disk.set_fault(None);
        drop(start(&disk).unwrap());
        assert!(files(&disk) == 1 && content(&disk) == OLD, "step {dying}");
    }
    assert!(leftovers > 0);
}

#[test]
fn a_batch_that_the_disk_refused_can_be_added_again() {
    let (new, values) = (sound_build().1, values());
    // Making the scratch file, and each of its two writes.
    for failing in 0..3 {
        let disk = disk_with(None);
        let mut builder = start(&disk).unwrap();
        disk.set_fault(Some(Fault::Error(failing)));
        builder.add(Rows::new(&values, DIM).unwrap()).unwrap_err();
        builder.add(Rows::new(&values, DIM).unwrap()).unwrap();
        builder.finish().unwrap();
        assert!(content(&disk) == new);
    }
}
