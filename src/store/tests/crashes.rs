//! Power cuts and kills at every step.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use super::disk::{Simulated, Site, Step};
use super::driver::{Allowed, Driver, Moment, Op, PATH, read};
use super::image::{Edit, Image, Loss};
use super::model::{Model, Row};
use super::scripts::{Script, append, delete, run_soundly};
use crate::BuildOptions;
use crate::catalog::CATALOG;

/// A broken promise.
type Verdict<T = ()> = Result<T, String>;

/// Checks what is left after crashes.
pub struct Judge<'a> {
    options: &'a BuildOptions,
    ignored: Option<Site>,
    sites: BTreeSet<Site>,
    /// Most steps leave a durable image as it was, and one verdict on it is enough.
    seen: HashSet<(u64, usize)>,
    cuts: u64,
}

fn one_of(found: crate::Result<Option<Model>>, allowed: &Allowed, who: &str) -> Verdict<Option<Model>> {
    let found = found.map_err(|error| format!("{who}: {error}"))?;
    let ids = |model: &Option<Model>| {
        model.as_ref().map(|model| model.rows.iter().map(|row| row.0.to_string()).collect::<Vec<_>>())
    };
    if allowed.contains(&found) {
        Ok(found)
    } else {
        Err(format!("{who} finds {:?}, not one of {:?}", ids(&found), allowed.iter().map(ids).collect::<Vec<_>>()))
    }
}

impl<'a> Judge<'a> {
    pub fn new(options: &'a BuildOptions) -> Self {
        Judge { options, ignored: None, sites: BTreeSet::new(), seen: HashSet::new(), cuts: 0 }
    }

    fn driver(&self, image: Image, found: Option<Model>) -> Driver {
        let driver = Driver::new(image, self.options, found);
        driver.disk.machine().ignored = self.ignored;
        driver
    }

    /// A reader finds an allowed state and writes nothing. The next writer finds the same, sweeps up, and does `next`
    /// so that it survives a power cut. Returns the moments of the writer's opening.
    pub fn recover(&mut self, image: Image, allowed: &Allowed, next: &Op) -> Verdict<Vec<Moment>> {
        let disk = Simulated::from(image.clone());
        let found = one_of(read(&disk), allowed, "a reader")?;
        assert!(disk.machine().steps.iter().all(|&step| step == Step::Read));

        let mut driver = self.driver(image, found.clone()).recording();
        let failed = |error| format!("the next writer: {error}");
        if found.is_none() {
            driver.run(&Op::Build(Vec::new())).map_err(failed)?;
        }
        driver.run(&Op::Open).map_err(failed)?;
        let own = driver.store().index().and_then(|index| Model::of(&index));
        one_of(own.map(Some), &driver.allowed, "the next writer")?;
        // Until a write is acknowledged, a commit that was in flight may still go either way.
        let mut opening = std::mem::take(&mut driver.moments);
        opening.iter_mut().for_each(|moment| moment.allowed.extend(allowed.iter().cloned()));

        driver.disk.machine().history = None;
        driver.run(next).map_err(failed)?;
        if !driver.leftovers().is_empty() {
            return Err(format!("{:?} are left over", driver.leftovers()));
        }
        let cut = driver.disk.image().after_power_cut(Loss::Everything);
        one_of(read(&cut.into()), &driver.allowed, "after the next write and a power cut, a reader")?;
        self.sites.append(&mut driver.disk.machine().sites);
        Ok(opening)
    }

    /// Cuts the power in several ways. Returns the moments of the last recovery.
    fn cut(&mut self, moment: &Moment, chances: u64) -> Verdict<Vec<Moment>> {
        let mut recovery = Vec::new();
        self.cuts += chances;
        for loss in
            [Loss::Everything, Loss::Bytes].into_iter().chain((self.cuts - chances..self.cuts).map(Loss::Chance))
        {
            let image = moment.image.after_power_cut(loss);
            // An image that was right while a write was in flight may be wrong once it is acknowledged.
            if self.seen.insert((image.fingerprint(), moment.allowed.len())) || moment.step.is_none() {
                let verdict = self.recover(image, &moment.allowed, &append(100..101));
                recovery = verdict.map_err(|problem| format!("losing {loss:?}: {problem}"))?;
            }
        }
        Ok(recovery)
    }

    /// Cuts the power at every step of a recovery.
    fn cut_recovery(&mut self, recovery: Vec<Moment>) -> Verdict {
        for Moment { image, allowed, step } in recovery {
            self.cuts += 1;
            let image = image.after_power_cut(Loss::Chance(self.cuts));
            if self.seen.insert((image.fingerprint(), 0)) {
                one_of(read(&image.into()), &allowed, &format!("after a cut before {step:?} in recovery, a reader"))?;
            }
        }
        Ok(())
    }

    fn crash_at(&mut self, moment: &Moment, op: &Op) -> Verdict {
        // Just before a sync, the most is at stake.
        let is_sync = matches!(moment.step, Some(Step::Sync | Step::SyncDirectory));
        let after_cut = self.cut(moment, if is_sync { 3 } else { 1 })?;
        // A client that got no answer asks again.
        let next = if let Op::Commit(_) = op { op.clone() } else { append(100..101) };
        let after_kill = self.recover(moment.image.clone(), &moment.allowed, &next);
        let after_kill = after_kill.map_err(|problem| format!("after a kill: {problem}"))?;
        if is_sync { self.cut_recovery(after_cut).and_then(|()| self.cut_recovery(after_kill)) } else { Ok(()) }
    }

    fn crash_everywhere(&mut self, ops: &[Op]) -> Verdict {
        let mut driver = self.driver(Image::default(), None).recording();
        for (number, op) in ops.iter().enumerate() {
            run_soundly(&mut driver, op);
            self.seen.clear();
            for (at, moment) in std::mem::take(&mut driver.moments).iter().enumerate() {
                let place = |problem| format!("operation {number}, before step {at} ({:?}), {problem}", moment.step);
                self.crash_at(moment, op).map_err(place)?;
            }
        }
        self.sites.append(&mut driver.disk.machine().sites);
        Ok(())
    }
}

/// Returns the places from which syncs came.
fn survives(script: &Script, ignored: Option<Site>) -> Verdict<BTreeSet<Site>> {
    let mut judge = Judge { ignored, ..Judge::new(&script.options) };
    judge.crash_everywhere(&script.ops).map(|()| judge.sites)
}

#[test]
fn a_store_survives_a_crash_at_every_step_of_its_writes_merges_and_recovery() {
    survives(&Script::store(), None).unwrap();
}

#[test]
fn a_store_survives_a_crash_at_every_step_of_its_journal() {
    survives(&Script::journal(), None).unwrap();
}

#[test]
fn a_build_of_a_store_is_whole_or_absent_after_a_crash_at_any_step() {
    survives(&Script::store_builds(), None).unwrap();
}

#[test]
fn a_file_survives_a_crash_at_every_step_of_building_and_rewriting_it() {
    survives(&Script::file(), None).unwrap();
}

/// The calls that sync in the code that writes.
fn syncs_in_source() -> usize {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = ["build", "catalog", "storage", "store"].map(|module| std::fs::read_dir(source.join(module)).unwrap());
    let texts = files.into_iter().flatten().filter_map(|file| std::fs::read_to_string(file.unwrap().path()).ok());
    let calls = [".sync()", ".sync_data()", ".sync_directory("];
    texts.map(|text| calls.iter().map(|call| text.matches(call).count()).sum::<usize>()).sum()
}

#[test]
fn without_any_one_of_our_syncs_a_crash_breaks_a_promise() {
    let build = || Op::Build(vec![Row::new(1), Row::new(2)]);
    let journaled = Script::new(true, [Op::Create, append(0..1), append(1..2), append(2..3), append(3..4)]);
    let scripts = [Script::new(false, [build(), Op::Open, delete(&[0])]), Script::new(true, [build()]), journaled];
    let mut needed = BTreeSet::new();
    for script in &scripts {
        for site in &survives(script, None).unwrap() - &needed {
            assert!(survives(script, Some(site)).is_err(), "nothing needs the sync at {site}");
            needed.insert(site);
        }
    }
    assert_eq!(needed.len(), syncs_in_source(), "{needed:?}");
}

#[test]
fn without_the_empty_commit_one_flipped_bit_would_lose_an_acknowledged_write() {
    const SLOT_BYTE: usize = 9;
    let read_flipped = |mut image: Image| {
        let catalog = image.file(&Path::new(PATH).join(CATALOG));
        catalog.edit(Edit::Write(SLOT_BYTE, [catalog.cached[SLOT_BYTE] ^ 1].into()));
        read(&image.into()).unwrap()
    };
    let mut driver = Script::store().driver().recording();
    driver.run(&Op::Create).unwrap();
    driver.run(&append(0..2)).unwrap();
    // Without the empty commit, the write would be acknowledged as soon as it is durable.
    let mut images = driver.moments.iter().map(|moment| moment.image.after_power_cut(Loss::Everything));
    let durable = images.find(|image| read(&image.clone().into()).unwrap() == driver.allowed[0]).unwrap();
    assert_eq!(read_flipped(durable), Some(Model::default()));
    assert_eq!(read_flipped(driver.disk.image()), driver.allowed[0]);
    assert_eq!(read_flipped(driver.disk.image().after_power_cut(Loss::Everything)), driver.allowed[0]);
}
