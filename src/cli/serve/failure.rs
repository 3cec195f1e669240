//! Errors as responses.

use std::fmt::Display;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use lshdb::Error;

use crate::cli::output::note;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

const INTERRUPTED: &str = "the request was interrupted; try again";

#[derive(Clone)]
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

    pub fn unavailable(message: impl Into<String>) -> Self {
        Failure::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    /// The cause names files, so only the operator sees it.
    pub fn internal(message: &str, cause: impl Display) -> Self {
        note(format_args!("error: {cause}"));
        Failure::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    pub fn unknown_outcome(cause: impl Display) -> Self {
        Failure::internal(
            "the outcome of the write is unknown; once the service is restarted, send it again with its key",
            cause,
        )
    }

    /// Only an unknown outcome has the status 500, so that a client can tell it from the failures that changed nothing.
    pub fn of_write(error: Error) -> Self {
        let message = match error {
            Error::OutcomeUnknown { .. } => return Failure::unknown_outcome(error),
            Error::Refused { .. } => "nothing was written, as the store takes no more writes; restart the service",
            Error::Corrupt { .. } => "nothing was written, as the store is damaged",
            Error::Io { .. } => "nothing was written, as the disk is full or has failed",
            _ => return error.into(),
        };
        Failure { status: StatusCode::INSUFFICIENT_STORAGE, ..Failure::internal(message, error) }
    }

    pub fn is_interruption(&self) -> bool {
        self.message == INTERRUPTED
    }

    /// A message may quote megabytes of the request, and a failure gets no share of memory.
    fn brief(&self) -> &str {
        &self.message[..self.message.floor_char_boundary(8 << 10)]
    }

    /// Says where in the body the client went wrong.
    pub fn at(self, place: impl Display) -> Self {
        if self.status.is_client_error() {
            Failure { message: format!("{place}: {}", self.message), ..self }
        } else {
            self
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        use Error::*;
        match error {
            Input(_) | Dimension { .. } | NotFinite { .. } | ZeroQuery { .. } | SameId { .. } => {
                Failure::bad_request(error.to_string())
            }
            Interrupted => Failure::unavailable(INTERRUPTED),
            Changed { .. } => Failure::unavailable("the index was overwritten in place, and is not yet sound"),
            Replaced { .. } => Failure::unavailable("the index was replaced on its server; try again"),
            Corrupt { .. } => Failure::internal("the index is damaged", error),
            _ => Failure::internal("the index cannot be read", error),
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(serde_json::json!({"error": self.brief()}))).into_response();
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
