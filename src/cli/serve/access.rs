//! Who may ask.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use lshdb::{Error, Result};

use super::failure::Failure;

const SHORTEST_TOKEN: usize = 16;

pub enum Access {
    /// Anyone on this machine.
    Local,
    /// Anyone with the token that has this hash. Such hashes compare in constant time, and hide the token's length.
    Bearer(blake3::Hash),
}

impl Access {
    pub fn new(listen: SocketAddr, token_file: Option<&Path>, takes_writes: bool) -> Result<Self> {
        let read = |path: &Path| {
            std::fs::read(path).map_err(|source| Error::Io { action: "read", path: path.to_owned(), source })
        };
        let variable = || std::env::var_os("LSHDB_TOKEN").map(|token| token.into_encoded_bytes());
        match token_file.map(read).transpose()?.or_else(variable).as_deref().map(<[u8]>::trim_ascii) {
            Some(token) if token.len() >= SHORTEST_TOKEN && token.iter().all(u8::is_ascii_graphic) => {
                Ok(Access::Bearer(blake3::hash(token)))
            }
            Some(_) => Err(Error::Input(format!(
                "the token must be {SHORTEST_TOKEN} or more ASCII characters, without spaces"
            ))),
            None if takes_writes => Err(Error::Input(
                "--write needs a token, on loopback too; set LSHDB_TOKEN, or give --token-file".into(),
            )),
            None if listen.ip().to_canonical().is_loopback() => Ok(Access::Local),
            None => Err(Error::Input(format!(
                "other machines could reach {listen}, so it needs a token; set LSHDB_TOKEN, or give --token-file"
            ))),
        }
    }

    /// Probes need no token, as whatever restarts the service has none.
    pub fn check(&self, headers: &HeaderMap, is_probe: bool) -> Result<(), Failure> {
        match self {
            // A web page can point its own name at 127.0.0.1, but the browser still sends that name.
            Access::Local if !headers.get_all(header::HOST).iter().all(|host| is_local(host.as_bytes())) => {
                Err(Failure::new(StatusCode::FORBIDDEN, "without a token, the Host must be localhost or loopback"))
            }
            Access::Bearer(expected) if !is_probe && bearer(headers).map(blake3::hash) != Some(*expected) => {
                Err(Failure::new(StatusCode::UNAUTHORIZED, "send the token as \"Authorization: Bearer TOKEN\""))
            }
            _ => Ok(()),
        }
    }
}

fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim().as_bytes())
}

fn is_local(host: &[u8]) -> bool {
    Authority::try_from(host).is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
    })
}
