//! Progress bars on standard error.

use std::ops::ControlFlow;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::types::{Progress, Stage};

/// Draws a bar for the current stage, if standard error is a terminal. The bar is cleared when the last clone goes.
#[derive(Debug, Clone)]
pub struct ProgressBars(ProgressBar);

impl Default for ProgressBars {
    fn default() -> Self {
        let style = ProgressStyle::with_template("{prefix:>11} {wide_bar} {percent:>3}% {elapsed:>4}");
        let bar = ProgressBar::new(0).with_finish(ProgressFinish::AndClear);
        ProgressBars(bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())))
    }
}

impl ProgressBars {
    /// Hides the bar while `write` uses the terminal.
    pub fn suspend<T>(&self, write: impl FnOnce() -> T) -> T {
        self.0.suspend(write)
    }
}

impl Progress for ProgressBars {
    fn report(&self, stage: Stage, done: u64, total: u64) -> ControlFlow<()> {
        self.0.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        });
        if self.0.prefix() != stage.name() {
            self.0.set_prefix(stage.name());
        }
        ControlFlow::Continue(())
    }
}
