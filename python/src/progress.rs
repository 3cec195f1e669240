//! Progress reports, which are also where a long call hears Ctrl-C and hands over its events.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use lshdb::{Progress, ProgressBars, Stage};
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::events::{hand_over_events, listen, logged};

/// Taking the GIL can mean waiting for another thread, so without a callback it is done only this often.
const SIGNAL_CHECKS: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Watcher(Arc<Shared>);

struct Shared {
    bars: Option<ProgressBars>,
    callback: Option<Py<PyAny>>,
    /// When signals were last checked, and what Python raised, if anything.
    state: Mutex<(Instant, Option<PyErr>)>,
}

impl Watcher {
    /// `progress` is a callable, or true for bars.
    pub fn new(progress: Option<&Bound<PyAny>>) -> PyResult<Self> {
        Python::attach(listen)?;
        let callback = progress.filter(|progress| progress.is_callable()).map(|callback| callback.clone().unbind());
        let wants_bars = callback.is_none() && progress.map_or(Ok(false), PyAnyMethods::is_truthy)?;
        Ok(Watcher(Arc::new(Shared {
            bars: wants_bars.then(ProgressBars::default),
            callback,
            state: Mutex::new((Instant::now(), None)),
        })))
    }

    /// The job's result, or the exception that stopped it.
    pub fn outcome<T>(&self, result: lshdb::Result<T>) -> PyResult<T> {
        let raised = self.0.state.lock().unwrap_or_else(PoisonError::into_inner).1.take();
        Python::attach(hand_over_events)?;
        raised.map_or_else(|| result.or_raise(), Err)
    }
}

impl Progress for Watcher {
    fn report(&self, stage: Stage, done: u64, total: u64) -> ControlFlow<()> {
        let Shared { bars, callback, state } = &*self.0;
        bars.iter().try_for_each(|bars| bars.report(stage, done, total))?;
        let mut state = state.lock().unwrap_or_else(PoisonError::into_inner);
        if callback.is_none() && state.0.elapsed() < SIGNAL_CHECKS {
            return ControlFlow::Continue(());
        }
        let called = Python::attach(|py| {
            py.check_signals()?;
            hand_over_events(py)?;
            callback.iter().try_for_each(|callback| callback.call1(py, (stage.name(), done, total)).map(drop))
        });
        *state = (Instant::now(), called.err());
        if state.1.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

/// Reads an index without the GIL. While that waits for a server, it hears Ctrl-C.
#[inline]
pub fn reading<T: Send>(
    py: Python,
    index: &lshdb::Index,
    read: impl FnOnce() -> lshdb::Result<T> + Send,
) -> PyResult<T> {
    if !index.is_distant() {
        return logged(py, read);
    }
    let watcher = Watcher::new(None)?;
    let asked = watcher.clone();
    watcher.outcome(py.detach(|| lshdb::interruptible(move || asked.report(Stage::Transferring, 0, 1), read)))
}
