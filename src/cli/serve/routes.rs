//! The paths, and what every request goes through.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use lshdb::Index;

use super::clients::Resource;
use super::exchange::{Exchange, JSON, Received, aside, respond};
use super::failure::{Failure, Result};
use super::json::{parse, to_bytes};
use super::searches::{self, Lone};
use super::service::Service;
use super::streams::Stream;
use super::workers::Lane;
use super::writes::{self, Write};
use super::{answers, metrics};

type Request = axum::http::Request<Incoming>;
/// Turns a request's body into a response's. It may take long, so it runs on a worker.
type Work<T> = fn(&Service, &Index, &[u8]) -> Result<T>;

/// A write of up to this size costs less to parse than to hand to a worker.
const PARSED_AT_ONCE: usize = 16 << 10;

#[derive(Clone, Copy)]
enum Route {
    Search,
    Read(Work<Vec<u8>>),
    Stream(Work<Stream>),
    Write(writes::Kind),
    Compact,
    Health,
    Ready,
    Metrics,
    Description,
}

/// `openapi.json` describes these.
static ROUTES: [(Method, &str, Route); 17] = [
    (Method::POST, "/search", Route::Search),
    (Method::POST, "/neighbors", Route::Stream(searches::neighbors)),
    (Method::POST, "/scan", Route::Stream(answers::scan)),
    (Method::POST, "/count", Route::Read(answers::count)),
    (Method::POST, "/facets", Route::Read(answers::facets)),
    (Method::POST, "/get", Route::Read(answers::get)),
    (Method::POST, "/append", Route::Write(writes::Kind::Append)),
    (Method::POST, "/update", Route::Write(writes::Kind::Update)),
    (Method::POST, "/delete", Route::Write(writes::Kind::Delete)),
    (Method::POST, "/transaction", Route::Write(writes::Kind::Transaction)),
    (Method::POST, "/compact", Route::Compact),
    (Method::GET, "/info", Route::Read(answers::info)),
    (Method::GET, "/schema", Route::Read(answers::schema)),
    (Method::GET, "/health", Route::Health),
    (Method::GET, "/ready", Route::Ready),
    (Method::GET, "/metrics", Route::Metrics),
    (Method::GET, "/openapi.json", Route::Description),
];

pub async fn answer(exchange: Exchange, request: Request) -> Response {
    let (started, service) = (Instant::now(), &exchange.server.service);
    exchange.client.note_progress();
    let found = ROUTES.iter().find(|(_, path, _)| *path == request.uri().path());
    let asked = if request.method() == Method::HEAD { &Method::GET } else { request.method() };
    let is_probe = matches!(found, Some((_, _, Route::Health | Route::Ready)));
    let response = match (service.access.check(request.headers(), is_probe), found) {
        (Err(refusal), _) => refusal.into_response(),
        (_, Some((method, _, route))) if method == asked => follow(*route, &exchange, request).await.into_response(),
        (_, Some((method, ..))) => {
            let refusal = format!("the path takes the method {method}; see /openapi.json");
            let allowed = HeaderValue::from_static(if method == Method::GET { "GET,HEAD" } else { "POST" });
            ([(header::ALLOW, allowed)], Failure::new(StatusCode::METHOD_NOT_ALLOWED, refusal)).into_response()
        }
        (_, None) => {
            let paths = Vec::from_iter(ROUTES.iter().map(|(_, path, _)| *path)).join(" ");
            let refusal = format!("there is no such path; these are described at the last: {paths}");
            Failure::new(StatusCode::NOT_FOUND, refusal).into_response()
        }
    };
    service.metrics.observe(found.map_or("other", |(_, path, _)| path), response.status(), started.elapsed());
    response
}

async fn follow(route: Route, exchange: &Exchange, request: Request) -> Result<Response> {
    let service = &exchange.server.service;
    match route {
        Route::Search => search(exchange, request).await,
        Route::Read(work) => {
            let body = exchange.receive(request.into_body(), Resource::Buffers).await?;
            exchange.answer(|| perform(exchange, body.clone(), work)).await
        }
        // The rarer routes are boxed, so that every request need not move their state about.
        Route::Stream(work) => Box::pin(stream(exchange, request, work)).await,
        Route::Write(kind) => Box::pin(write(exchange, request, kind)).await,
        Route::Compact => Box::pin(compact(exchange, request)).await,
        Route::Health => Ok(respond(JSON, r#"{"status":"alive"}"#)),
        Route::Ready => {
            let (service, _turn) = (service.clone(), exchange.client.services_turn());
            // It fails once the file has been overwritten in place.
            aside(move || Ok(service.index()?.columns()?)).await.map(|_| respond(JSON, r#"{"status":"ready"}"#))
        }
        Route::Metrics => {
            let (service, _turn) = (service.clone(), exchange.client.services_turn());
            aside(move || service.report()).await.map(|text| respond(metrics::CONTENT_TYPE, text))
        }
        Route::Description => Ok(respond(JSON, include_str!("openapi.json"))),
    }
}

async fn perform<T: Send + 'static>(exchange: &Exchange, body: Arc<Received>, work: Work<T>) -> Result<T> {
    // The worker must not be the last to hold the body, or the client's next request could find its place still taken.
    let own = Arc::downgrade(&body);
    let work = move |service: &Service| {
        work(service, &service.index()?, &own.upgrade().ok_or(lshdb::Error::Interrupted)?.bytes)
    };
    exchange.server.workers.run(body.lane(), work).await
}

async fn search(exchange: &Exchange, request: Request) -> Result<Response> {
    let body = exchange.receive(request.into_body(), Resource::Buffers).await?;
    let make = || async {
        match (body.lane() == Lane::Quick).then(|| Lone::parse(&body.bytes)).transpose()?.flatten() {
            Some(search) => exchange.server.workers.search(search).await,
            None => perform(exchange, body.clone(), searches::answer).await,
        }
    };
    exchange.answer(make).await
}

async fn stream(exchange: &Exchange, request: Request, work: Work<Stream>) -> Result<Response> {
    let body = exchange.receive(request.into_body(), Resource::Buffers).await?;
    let (place, _turn) = (exchange.place(Resource::Streams, "streams").await?, exchange.client.services_turn());
    exchange.stream(perform(exchange, body, work).await?, place).await
}

async fn write(exchange: &Exchange, request: Request, kind: writes::Kind) -> Result<Response> {
    let (server, (head, body)) = (&exchange.server, request.into_parts());
    let (store, write) = (server.service.store()?, Write::new(kind, &head)?);
    let body = exchange.receive(body, Resource::Uploads).await?;
    let _turn = exchange.client.services_turn();
    let transaction = if body.bytes.len() <= PARSED_AT_ONCE && !write.is_arrow {
        write.transaction(&store, &body, &server.service.limits)?
    } else {
        let (lane, body) = (body.lane(), body.clone());
        server.workers.run(lane, move |service| write.transaction(&store, &body, &service.limits)).await?
    };
    Ok(respond(JSON, to_bytes(&server.committer.commit(transaction, body).await?)?))
}

/// No other process can, while the service has the lock. It stops if its client goes.
async fn compact(exchange: &Exchange, request: Request) -> Result<Response> {
    #[derive(serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Compact {
        retrain: Option<bool>,
    }
    let store = exchange.server.service.store()?;
    let body = exchange.receive(request.into_body(), Resource::Buffers).await?;
    let retrain = !body.bytes.is_empty() && parse::<Compact>(&body.bytes)?.retrain == Some(true);
    let (_turn, caller) = (exchange.client.services_turn(), Arc::downgrade(&body));
    let is_wanted =
        move |_, _, _| if caller.strong_count() > 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) };
    // Two at once would only cancel each other.
    let alone = exchange.server.compacting.clone().lock_owned().await;
    let work = move || {
        let _alone = alone;
        lshdb::Store::clone(&store).progress(is_wanted).compact(retrain).map_err(Failure::of_write)
    };
    aside(work).await.map(|()| respond(JSON, r#"{"status":"compact"}"#))
}
