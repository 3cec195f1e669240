//! The library's events, for Python's `logging`.
//!
//! They wait in a queue until a call hands them over. A merge that took the GIL to log would deadlock with a thread
//! that holds the GIL and waits for that merge, as when a store is collected.

use std::sync::Mutex;
use std::time::SystemTime;

use log::{Level, LevelFilter};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::errors::OrRaise;

/// A process that makes no more calls must not fill its memory with events.
const MOST_WAITING: usize = 10_000;

/// The process, the time, the level as `logging` numbers it, and the message.
type Event = (u32, f64, u8, String);

/// Its lock is only ever tried: in a forked child, the thread that held it is gone.
struct Queue(Mutex<Vec<Event>>);

static QUEUE: Queue = Queue(Mutex::new(Vec::new()));

impl log::Log for Queue {
    /// The events of dependencies can hold URLs and values.
    fn enabled(&self, event: &log::Metadata) -> bool {
        event.target().starts_with("lshdb::")
    }

    fn log(&self, event: &log::Record) {
        if self.enabled(event.metadata()) {
            let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
            let event = (std::process::id(), time, number(event.level()), event.args().to_string());
            let waiting = (0..1000).find_map(|_| self.0.try_lock().inspect_err(|_| std::thread::yield_now()).ok());
            if let Some(mut waiting) = waiting.filter(|waiting| waiting.len() < MOST_WAITING) {
                waiting.push(event);
            }
        }
    }

    fn flush(&self) {}
}

fn number(level: Level) -> u8 {
    50 - 10 * level as u8
}

/// It is kept, because nothing can be imported while the interpreter shuts down.
fn module(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("lshdb._events").map(Bound::unbind))?.bind(py))
}

/// To be called before the library is, since the level may have changed. Only plans are many enough to turn off.
pub fn listen(py: Python) -> PyResult<()> {
    let logger = module(py)?.getattr(intern!(py, "LOGGER"))?;
    let wants_plans = logger.call_method1(intern!(py, "isEnabledFor"), (number(Level::Debug),))?.is_truthy()?;
    let level = if wants_plans { LevelFilter::Debug } else { LevelFilter::Info };
    if level != log::max_level() {
        // Not on import, because the command has a logger of its own. This fails harmlessly after the first time.
        let _ = log::set_logger(&QUEUE);
        log::set_max_level(level);
    }
    Ok(())
}

/// Passes the waiting events to `logging`.
#[pyfunction]
pub fn hand_over_events(py: Python) -> PyResult<()> {
    let events = QUEUE.0.try_lock().map(|mut waiting| std::mem::take(&mut *waiting)).unwrap_or_default();
    for (_, time, level, message) in events.into_iter().filter(|event| event.0 == std::process::id()) {
        module(py)?.call_method1("emit", (time, level, message))?;
    }
    Ok(())
}

/// Runs a short call into the library without the GIL. A long one needs a `Watcher`, which also hands events over.
pub fn logged<T: Send>(py: Python, work: impl FnOnce() -> lshdb::Result<T> + Send) -> PyResult<T> {
    listen(py)?;
    let result = py.detach(work);
    hand_over_events(py).and_then(|()| result.or_raise())
}
