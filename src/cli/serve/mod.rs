//! `lshdb serve`: read-only JSON over HTTP.

mod access;
mod answers;
mod connections;
mod failure;
mod follow;
mod metrics;
mod requests;
mod routes;
mod service;
mod streams;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use lshdb::{Error, Io, OpenOptions, Result};
use tokio::sync::{Semaphore, watch};

use self::access::Access;
use self::follow::Origin;
use self::metrics::Metrics;
use self::service::{Limits, Service, positive};
use crate::cli::output::note;
use crate::cli::{Common, key_value, one_of, to_meta};

#[derive(clap::Args)]
pub struct Arguments {
    /// The file or store
    index: PathBuf,
    /// Where to listen. Any address but loopback needs a token
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:7420")]
    listen: SocketAddr,
    /// A file with the bearer token that requests must carry [default: the variable LSHDB_TOKEN]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// How often to look for a replaced file or a new commit
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 500, value_parser = positive())]
    poll: usize,
    /// Refuse an index without this metadata, at the start and later; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    expect: Vec<(String, String)>,
    /// Map the file, or copy and check every read
    #[arg(long, default_value_t = Io::Mmap, value_parser = one_of(Io::ALL, Io::name))]
    io: Io,
    #[command(flatten)]
    limits: Limits,
}

pub fn run(arguments: Arguments, common: &Common) -> Result<()> {
    let Arguments { listen, limits, .. } = arguments;
    let failed = |source| Error::Io { action: "listen on", path: listen.to_string().into(), source };
    let access = Access::new(listen, arguments.token_file.as_deref())?;
    let options = OpenOptions { io: arguments.io, expect: to_meta(&arguments.expect)?, ..OpenOptions::default() };
    let threads = match common.threads {
        0 => std::thread::available_parallelism().map_or(1, usize::from),
        threads => threads.min(lshdb::limits::MAX_THREADS),
    };
    let [admitted, running] = [limits.max_requests, threads].map(|permits| Arc::new(Semaphore::new(permits)));
    let (current, metrics) = (Default::default(), Metrics::new());
    let service = Arc::new(Service { current, access, limits, metrics, admitted, running });

    let stop = watch::Sender::new(false);
    let on_signal = stop.clone();
    // A second signal does not wait.
    let handler = move || {
        if on_signal.send_replace(true) {
            std::process::exit(1);
        }
    };
    crate::cli::signals::on_termination(handler).map_err(|error| failed(std::io::Error::other(error)))?;
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(threads.div_ceil(4)).max_blocking_threads(threads + 1).enable_all().build();
    let runtime = runtime.map_err(failed)?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind(listen)).map_err(failed)?;
    note(format_args!("listening on http://{}", listener.local_addr().map_err(failed)?));

    let (router, stopped) = (routes::router(service.clone()), stop.subscribe());
    let server = runtime.spawn(connections::serve(listener, router, limits.patience(), stopped));
    let poll = Duration::from_millis(arguments.poll as u64);
    let failure = follow::start(service, Origin { path: arguments.index, options, poll }, stop);
    let served = runtime.block_on(server).map_err(|error| failed(error.into()));
    // Whatever still runs has no client left.
    runtime.shutdown_background();
    failure.try_recv().map_or(served, Err)
}
