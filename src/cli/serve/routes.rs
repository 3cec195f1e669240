//! The paths, and what every request goes through.

use std::sync::Arc;
use std::time::Instant;

use axum::body::{Bytes, HttpBody};
use axum::extract::{DefaultBodyLimit, FromRequest, MatchedPath, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;

use super::failure::Failure;
use super::service::Served;
use super::streams::Stream;
use super::{Service, answers, metrics};

type Shared = State<Arc<Service>>;
type Reply = Result<Response, Failure>;
/// Turns a request's body into a response's. It may take long, so it has a thread to itself.
type Work<T = Vec<u8>> = fn(&Service, &Served, &[u8]) -> Result<T, Failure>;

const JSON: [(header::HeaderName, &str); 1] = [(header::CONTENT_TYPE, "application/json")];

pub fn router(service: Arc<Service>) -> Router {
    let doing = |work: Work| move |State(service): Shared, request: Request| run(service, request, work);
    let streaming = |work: Work<Stream>| move |State(service): Shared, request: Request| stream(service, request, work);
    Router::new()
        .route("/search", post(doing(answers::search)))
        .route("/neighbors", post(streaming(answers::neighbors)))
        .route("/scan", post(streaming(answers::scan)))
        .route("/count", post(doing(answers::count)))
        .route("/facets", post(doing(answers::facets)))
        .route("/get", post(doing(answers::get)))
        .route("/info", get(doing(answers::info)))
        .route("/health", get(async || Json(json!({"status": "alive"}))))
        .route("/ready", get(ready))
        .route("/metrics", get(scrape))
        .route("/openapi.json", get(async || (JSON, include_str!("openapi.json"))))
        .fallback(async || Failure::new(StatusCode::NOT_FOUND, "there is no such path; see /openapi.json"))
        .method_not_allowed_fallback(async || {
            Failure::new(StatusCode::METHOD_NOT_ALLOWED, "the path takes another method; see /openapi.json")
        })
        .layer(DefaultBodyLimit::max(service.limits.max_body))
        .layer(from_fn_with_state(service.clone(), guard_and_count))
        .with_state(service)
}

async fn guard_and_count(State(service): Shared, request: Request, next: Next) -> Response {
    let (started, matched) = (Instant::now(), request.extensions().get::<MatchedPath>().cloned());
    let path = matched.as_ref().map_or("other", MatchedPath::as_str);
    let response = match service.access.check(request.headers(), matches!(path, "/health" | "/ready")) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    service.metrics.observe(path, response.status(), started.elapsed());
    response
}

async fn run(service: Arc<Service>, request: Request, work: Work) -> Reply {
    Ok((JSON, perform(service, request, work).await?.0).into_response())
}

async fn stream(service: Arc<Service>, request: Request, work: Work<Stream>) -> Reply {
    let (stream, admitted) = perform(service.clone(), request, work).await?;
    stream.respond(service, admitted).await
}

/// Returns what the work made, and the request's place among those in progress.
async fn perform<T: Send + 'static>(
    service: Arc<Service>,
    request: Request,
    work: Work<T>,
) -> Result<(T, OwnedSemaphorePermit), Failure> {
    let limits = service.limits;
    if request.body().size_hint().lower() > limits.max_body as u64 {
        let message = format!("a request's body takes at most {} bytes", limits.max_body);
        return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    // Taken before the body is read, so that it bounds memory too.
    let admitted = service.admitted.clone().try_acquire_owned();
    let admitted = admitted.map_err(|_| Failure::unavailable("too many requests are in progress; try again"))?;
    let body = tokio::time::timeout(limits.patience(), Bytes::from_request(request, &())).await;
    let body = body.map_err(|_| Failure::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly"))?;
    let body = body.map_err(|rejection| Failure::new(rejection.status(), rejection.body_text()))?;
    service.clone().in_turn(move || Ok((work(&service, &*service.served()?, &body)?, admitted))).await
}

async fn ready(State(service): Shared) -> Reply {
    // It fails once the file has been overwritten in place. It may wait for a server, but not behind searches.
    let check = tokio::task::spawn_blocking(move || Ok::<_, Failure>(service.served()?.index.columns()?));
    check.await.map_err(|error| Failure::internal("the request failed", error))??;
    Ok(Json(json!({"status": "ready"})).into_response())
}

async fn scrape(State(service): Shared) -> Reply {
    service.metrics.in_progress.set((service.limits.max_requests - service.admitted.available_permits()) as i64);
    let text = service.metrics.text().map_err(|error| Failure::internal("the metrics cannot be written", error))?;
    Ok(([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text).into_response())
}
