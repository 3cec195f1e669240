//! Paths that name a file on a server.

use std::path::Path;

use super::{Result, ensure};

/// Whether a path is an `s3://`, `https://` or `http://` URL.
pub fn is_url(path: &Path) -> bool {
    let text = path.as_os_str().as_encoded_bytes();
    let starts_with =
        |scheme: &str| text.get(..scheme.len()).is_some_and(|it| it.eq_ignore_ascii_case(scheme.as_bytes()));
    ["s3://", "https://", "http://"].into_iter().any(starts_with)
}

/// A path as a message may show it. The query of a URL may hold a signature, and its authority a password.
pub fn without_secrets(path: &Path) -> String {
    let text = path.display().to_string();
    let Some((scheme, rest)) = text.split_once("://").filter(|_| is_url(path)) else { return text };
    // A password with a bare `/`, `?` or `#` in it ends the authority early, where it looks like a port that is no number.
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let port = authority.rsplit_once(':').map_or("0", |(_, port)| port);
    let is_cut_early = !port.contains(['@', ']']) && port.parse::<u16>().is_err();
    let rest = rest.rsplit_once('@').filter(|_| is_cut_early).map_or(rest, |(_, rest)| rest);
    // An S3 key is taken as it is written, so it has no query.
    let rest = if scheme.eq_ignore_ascii_case("s3") { rest } else { rest.split(['?', '#']).next().unwrap_or_default() };
    let authority = rest.split('/').next().unwrap_or_default();
    format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
}

pub(crate) fn check_is_local(path: &Path) -> Result<()> {
    ensure!(!is_url(path), "on a server, an index file can be opened or published whole; this needs a local path");
    Ok(())
}
