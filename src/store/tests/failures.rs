//! A full disk, and an I/O error, at every step.

use super::crashes::Judge;
use super::disk::{Fault, Step};
use super::driver::{Driver, Op, POLICY, read};
use super::image::Loss;
use super::model::Row;
use super::scripts::{Script, append, run_soundly};
use crate::Error;
use crate::catalog::is_part;
use crate::store::policy::Policy;

/// A writer that is about to do one operation of a script, on a copy of the disk.
fn resume(script: &Script, start: &(Driver, Vec<&Op>)) -> Driver {
    let mut driver = Driver::new(start.0.disk.image(), &script.options, start.0.allowed[0].clone());
    start.1.iter().for_each(|op| run_soundly(&mut driver, op));
    driver
}

/// Returns whether the operation reported the fault.
fn fail(judge: &mut Judge, mut driver: Driver, op: &Op, fault: Fault) -> Result<bool, String> {
    driver.disk.set_fault(Some(fault));
    let outcome = driver.run(op);
    let failed = driver.disk.machine().failed.clone();
    driver.disk.set_fault(None);
    if outcome.as_ref().is_err_and(|error| !matches!(error, Error::Io { .. } | Error::OutcomeUnknown { .. })) {
        return Err(format!("the disk is not blamed: {outcome:?}"));
    }
    let found = read(&driver.disk).map_err(|error| format!("a reader beside the writer: {error}"))?;
    if !driver.allowed.contains(&found) {
        return Err(format!("after {outcome:?}, a reader beside the writer finds {found:?}"));
    }

    if driver.store.is_some() {
        let must_refuse =
            driver.allowed.len() > 1 || failed.iter().any(|step| matches!(step, Step::Sync | Step::SyncDirectory));
        let in_doubt = driver.allowed.clone();
        match driver.run(&append(200..201)) {
            Err(Error::Refused { .. }) if outcome.is_err() => driver.allowed = in_doubt,
            Ok(()) if !must_refuse => {}
            next => return Err(format!("after {outcome:?} from {failed:?}, the next write gives {next:?}")),
        }
    }
    let allowed = driver.allowed.clone();
    let after_cut = read(&driver.disk.image().after_power_cut(Loss::Everything).into());
    if !after_cut.as_ref().is_ok_and(|found| allowed.contains(found)) {
        return Err(format!("after {outcome:?} and a power cut, a reader finds {after_cut:?}"));
    }
    let disk = driver.disk.clone();
    drop(driver);
    judge.recover(disk.image(), &allowed, &append(100..101)).map(|_| outcome.is_err())
}

fn fail_everywhere(script: &Script) {
    let (mut judge, mut reported) = (Judge::new(&script.options), 0);
    // The last state with no merge under way, and the operations since.
    let (mut sound, mut start) = (script.driver(), (script.driver(), Vec::new()));
    for (number, op) in script.ops.iter().enumerate() {
        let mut trial = resume(script, &start);
        trial.disk.set_fault(None);
        run_soundly(&mut trial, op);
        let steps = trial.disk.machine().steps.clone();
        for (at, step) in steps.into_iter().enumerate() {
            let full = (!matches!(step, Step::Read | Step::Remove)).then_some(Fault::Full(at));
            for fault in [Fault::Error(at)].into_iter().chain(full) {
                match fail(&mut judge, resume(script, &start), op, fault) {
                    Ok(is_reported) => reported += usize::from(is_reported),
                    Err(problem) => panic!("operation {number}, {fault:?} ({step:?}): {problem}"),
                }
            }
        }
        run_soundly(&mut sound, op);
        start.1.push(op);
        if sound.merges.is_empty() && !script.needs_one_writer {
            let copy = Driver::new(sound.disk.image(), &script.options, sound.allowed[0].clone());
            start = (copy, sound.store.iter().map(|_| &Op::Open).collect());
        }
    }
    assert!(reported > 10 * script.ops.len(), "only {reported} faults were met");
}

#[test]
fn a_store_loses_nothing_when_any_step_of_a_write_or_merge_fails() {
    fail_everywhere(&Script::store());
}

#[test]
fn a_store_loses_nothing_when_any_step_of_its_journal_fails() {
    fail_everywhere(&Script::journal());
}

#[test]
fn a_build_or_recovery_of_a_store_loses_nothing_when_any_step_fails() {
    fail_everywhere(&Script::store_builds());
}

#[test]
fn a_file_loses_nothing_when_any_step_of_building_or_rewriting_it_fails() {
    fail_everywhere(&Script::file());
}

#[test]
fn a_merge_that_failed_in_the_background_is_reported_and_then_tried_again() {
    let driver = about_to_merge(Fault::Full(0));
    assert!(matches!(driver.store().settle(), Err(Error::Io { .. })));
    driver.disk.set_fault(None);
    driver.store().settle().unwrap();
    assert_eq!(driver.store().index().unwrap().info().unwrap().unsealed_rows, 0);
    assert_eq!((read(&driver.disk).unwrap(), driver.leftovers()), (driver.allowed[0].clone(), Vec::new()));
}

/// A writer that merges by itself, with a merge that is due but has not begun.
fn about_to_merge(fault: Fault) -> Driver {
    let mut driver = Script::store().driver();
    [Op::Create, append(0..5), Op::Close].iter().for_each(|op| run_soundly(&mut driver, op));
    driver.policy = Policy { is_automatic: true, ..POLICY };
    run_soundly(&mut driver, &Op::Open);
    driver.disk.set_fault(Some(fault));
    driver
}

fn wait_for(holds: impl Fn() -> bool) {
    let holds_in_time = (0..12_000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(5));
        holds()
    });
    assert!(holds_in_time);
}

#[test]
fn a_merge_that_panics_is_an_error_and_leaves_the_writer_fit_to_go_on() {
    let mut driver = about_to_merge(Fault::Panic);
    for outcome in [driver.store().settle(), driver.store().compact(false)] {
        assert!(outcome.unwrap_err().to_string().contains("panicked: a bug"));
    }
    driver.disk.set_fault(None);
    run_soundly(&mut driver, &append(5..7));
    driver.store().settle().unwrap();
    assert_eq!(driver.store().index().unwrap().info().unwrap().unsealed_rows, 0);
    assert_eq!(read(&driver.disk).unwrap(), driver.allowed[0]);
}

#[test]
fn an_idle_writer_tells_of_a_failed_merge_and_tries_it_again_by_itself() {
    for fault in [Fault::Full(0), Fault::Panic] {
        let driver = about_to_merge(fault);
        driver.directory().unwrap().start_merges(1);
        wait_for(|| driver.store().merge_failure().is_some());
        driver.disk.set_fault(None);
        wait_for(|| driver.store().merge_failure().is_none());
        assert_eq!(driver.store().index().unwrap().info().unwrap().unsealed_rows, 0);
    }
}

#[test]
fn a_first_build_that_stopped_at_any_step_is_run_again_without_force() {
    let (script, build) = (Script::store(), Op::Build(vec![Row::new(1), Row::new(2)]));
    let (mut first, mut with_a_part) = (script.driver().recording(), 0);
    run_soundly(&mut first, &build);
    for (at, moment) in first.moments.iter().enumerate() {
        let cuts = (0..8).map(|seed| moment.image.after_power_cut(Loss::Chance(8 * at as u64 + seed)));
        for image in cuts.chain([moment.image.clone()]).filter(|image| read(&image.clone().into()).unwrap().is_none()) {
            with_a_part += image.names.keys().filter(|path| is_part(path.file_name().unwrap())).count();
            let mut second = Driver::new(image, &script.options, None);
            second.options.force = false;
            [&build, &Op::Open].into_iter().for_each(|op| run_soundly(&mut second, op));
            assert_eq!((read(&second.disk).unwrap(), second.leftovers()), (first.allowed[0].clone(), Vec::new()));
        }
    }
    assert!(with_a_part > 0);
}
