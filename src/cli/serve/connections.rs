//! Accepting connections, and closing them in good order. `axum::serve` would wait for ever on a silent client.

use std::convert::Infallible;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::clients::{Client, Resource};
use super::exchange::{Exchange, Server};
use super::routes;
use super::socket::Socket;
use crate::cli::output::note;

/// Serves until told to stop, and then finishes the requests in progress, for no longer than the timeout.
pub async fn serve(listener: TcpListener, server: Arc<Server>, mut stopped: watch::Receiver<bool>) {
    let (open, service) = (GracefulShutdown::new(), server.service.clone());
    tokio::spawn(async move {
        loop {
            let then = std::time::Instant::now();
            tokio::time::sleep(service.clients.grace()).await;
            service.clients.cut_overdue(then);
        }
    });
    tokio::select! {
        _ = accept(listener, &server, &open) => {}
        _ = stopped.wait_for(|&is_stopped| is_stopped) => {}
    }
    note("stopping");
    if tokio::time::timeout(server.service.limits.patience(), open.shutdown()).await.is_err() {
        note("warning: stopped with requests still in progress");
    }
}

async fn accept(listener: TcpListener, server: &Arc<Server>, open: &GracefulShutdown) -> Infallible {
    let (clients, mut http) = (&server.service.clients, http1::Builder::new());
    // Late headers are a stall like any other, and need no timer of their own.
    http.header_read_timeout(None).max_buf_size(64 << 10);
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => continue,
            // Most likely there are no file descriptors left, until some connection ends.
            Err(_) => {
                let pause = if clients.make_room(Resource::Connections, 1) { 1 } else { 50 };
                tokio::time::sleep(Duration::from_millis(pause)).await;
                continue;
            }
        };
        let client = Client::new();
        let Some(place) = clients.take(Resource::Connections, 1, &client, Duration::MAX).await else { continue };
        let socket = TokioIo::new(Socket::new(stream, client.clone(), place, server.service.clone()));
        let exchange = Exchange { server: server.clone(), client: client.clone() };
        let answer = service_fn(move |request| routes::answer(exchange.clone(), request).map(Ok::<_, Infallible>));
        let task = tokio::spawn(open.watch(http.serve_connection(socket, answer)));
        client.task.get_or_init(|| task.abort_handle());
    }
}
