//! Accepting connections, and closing them in good order. `axum::serve` would wait for ever on a silent client.

use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::cli::output::note;

/// Serves until told to stop, and then finishes the requests in progress, for no longer than `patience`.
pub async fn serve(listener: TcpListener, router: Router, patience: Duration, mut stopped: watch::Receiver<bool>) {
    let (open, mut http) = (GracefulShutdown::new(), http1::Builder::new());
    http.timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(64 << 10);
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = stopped.wait_for(|&is_stopped| is_stopped) => break,
        };
        match accepted {
            Ok((stream, _)) => {
                // Without it, answers are merely later.
                let _ = stream.set_nodelay(true);
                let service = TowerToHyperService::new(router.clone());
                tokio::spawn(open.watch(http.serve_connection(TokioIo::new(stream), service)));
            }
            // Most likely there are no file descriptors left, until some connection ends.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
    drop(listener);
    note("stopping");
    if tokio::time::timeout(patience, open.shutdown()).await.is_err() {
        note("warning: stopped with requests still in progress");
    }
}
