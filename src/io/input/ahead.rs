//! Reading, decompressing and parsing on other threads, while the caller works on the rows before.
//!
//! Each thread takes every so many of the files, and the caller hears them in turn, so rows keep their order.

use std::sync::mpsc::{SyncSender, sync_channel};

use super::{BATCH_BYTES, Place, Source};
use crate::types::limits::DEFAULT_MEMORY;
use crate::types::{Error, Records, Result, Workers};

enum Message<'a> {
    Rows(Records, Place<'a>),
    /// Follows a large batch, so that a queue holds fewer of those.
    Filler,
    /// A file's end, and whether any of its values was rounded.
    End(Result<bool>),
}

impl Source {
    /// As [`Source::read`], but on as many other threads as the options allow.
    pub fn read_ahead(&self, take: impl FnMut(Records, Place) -> Result<()>) -> Result<bool> {
        match self.options.threads.map_or(1, Workers::count_for) {
            1 => self.read(take),
            threads => read(self, threads, take),
        }
    }
}

fn read(source: &Source, threads: usize, mut take: impl FnMut(Records, Place) -> Result<()>) -> Result<bool> {
    let (files, queued) = (source.inputs.len(), source.options.memory.unwrap_or(DEFAULT_MEMORY) / 8 / BATCH_BYTES);
    let lanes = threads.min(files).min(queued / 2).max(1);
    // A lane can be of use only as far as it gets ahead of the others.
    let depth = if lanes == 1 { queued.min(2) } else { queued / lanes };
    std::thread::scope(|scope| {
        let start = |lane: usize| {
            let (sender, receiver) = sync_channel(depth);
            let work = move || (lane..files).step_by(lanes).try_for_each(|file| send_file(source, file, &sender));
            std::thread::Builder::new().spawn_scoped(scope, work).ok().map(|_| receiver)
        };
        let (receivers, mut rounded): (Vec<_>, _) = ((0..lanes).map(start).collect(), false);
        for file in 0..files {
            rounded |= match &receivers[file % lanes] {
                // The system had no thread to give.
                None => source.read_file(file, &mut take)?,
                Some(receiver) => loop {
                    match receiver.recv().map_err(|_| Error::Interrupted)? {
                        Message::Rows(records, place) => take(records, place)?,
                        Message::Filler => {}
                        Message::End(outcome) => break outcome?,
                    }
                },
            };
        }
        Ok(rounded)
    })
}

/// Fails once the caller has stopped listening.
fn send_file<'a>(source: &'a Source, file: usize, sender: &SyncSender<Message<'a>>) -> Result<()> {
    let send = |message| sender.send(message).map_err(|_| Error::Interrupted);
    let outcome = source.read_file(file, |records, place| {
        let fillers = records.size() / (2 * BATCH_BYTES);
        send(Message::Rows(records, place))?;
        (0..2 * fillers).try_for_each(|_| send(Message::Filler))
    });
    send(Message::End(outcome))
}
