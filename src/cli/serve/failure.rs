//! Errors as responses.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use lshdb::Error;

use crate::cli::output::note;

pub struct Failure {
    status: StatusCode,
    message: String,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Failure { status, message: message.into() }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Failure::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn unavailable(message: &str) -> Self {
        Failure::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    /// The cause names files, so only the operator sees it.
    pub fn internal(message: &str, cause: impl std::fmt::Display) -> Self {
        note(format_args!("error: {cause}"));
        Failure::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Input(_) | Error::Dimension { .. } | Error::NotFinite { .. } | Error::ZeroQuery { .. } => {
                Failure::bad_request(error.to_string())
            }
            Error::Changed { .. } => Failure::unavailable("the index was overwritten in place, and is not yet sound"),
            Error::Corrupt { .. } => Failure::internal("the index is damaged", error),
            _ => Failure::internal("the index cannot be read", error),
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(serde_json::json!({"error": self.message}))).into_response();
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
