//! The `AWS_*` variables, checked. `object_store` puts them into URLs and headers unchecked, and panics if they do not fit.

use http::Uri;
use object_store::ClientConfigKey::AllowHttp;
use object_store::ClientOptions;
use object_store::aws::AmazonS3Builder;
use object_store::aws::AmazonS3ConfigKey::{self, *};
use url::Url;

use crate::types::{Error, Result, ensure};

/// No message shows a value, since any of them may be a secret in the wrong place.
pub fn from_environment(options: ClientOptions) -> Result<AmazonS3Builder> {
    let allow_http = std::env::var("AWS_ALLOW_HTTP").unwrap_or_default().to_ascii_lowercase();
    let allows_http = ["1", "true", "on", "yes", "y"].contains(&&*allow_http);
    let forbids_http = ["", "0", "false", "off", "no", "n"].contains(&&*allow_http);
    ensure!(allows_http || forbids_http, "AWS_ALLOW_HTTP must be true or false");

    let mut builder = AmazonS3Builder::new().with_client_options(options);
    for (name, value) in std::env::vars_os() {
        let Some(name) = name.to_str().filter(|name| name.starts_with("AWS_")) else { continue };
        let Ok(key) = name.to_ascii_lowercase().parse::<AmazonS3ConfigKey>() else { continue };
        // The connection is not `object_store`'s, so its settings for one do not apply.
        let is_unused = matches!(key, Client(key) if key != AllowHttp);
        if is_unused || (value.is_empty() && matches!(key, Token | Region | DefaultRegion | Client(_))) {
            continue;
        }
        let value = value.to_str().ok_or("is not valid UTF-8");
        let value = value.and_then(|value| check(key, value, allows_http).map(|()| value));
        builder = builder.with_config(key, value.map_err(|problem| Error::Input(format!("{name} {problem}")))?);
    }
    Ok(builder)
}

fn check(key: AmazonS3ConfigKey, value: &str, allows_http: bool) -> Result<(), &'static str> {
    let require = |holds: bool, problem| if holds { Ok(()) } else { Err(problem) };
    require(!value.contains(char::is_control), "has a line break or another control character in it")?;
    match key {
        Region | DefaultRegion => require(is_name(value), "is not the name of a region, such as us-east-1"),
        Endpoint | S3Endpoint => {
            let url = server_url(value)?;
            require(url.query().is_none(), "must not have a query")?;
            require(allows_http || url.scheme() == "https", "is not encrypted; to use it, set AWS_ALLOW_HTTP=true")
        }
        StsEndpoint => require(server_url(value)?.scheme() == "https", "must start with https://"),
        MetadataEndpoint | ContainerCredentialsFullUri => server_url(value).map(drop),
        ContainerCredentialsRelativeUri => {
            require(value.starts_with('/') && value.parse::<Uri>().is_ok(), "is not the path of a URL")
        }
        ContainerAuthorizationTokenFile => {
            let token = std::fs::read_to_string(value).unwrap_or_default();
            require(!token.contains(char::is_control), "names a file that has a line break in it")
        }
        _ => Ok(()),
    }
}

/// Whether a bucket or a region of this name can be part of a URL as it is.
pub fn is_name(text: &str) -> bool {
    (1..=255).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

fn server_url(text: &str) -> Result<Url, &'static str> {
    // `object_store` parses it in both ways, and adds a bucket and a key.
    let is_uri = text.len() <= 8192 && text.parse::<Uri>().is_ok_and(|uri| uri.scheme().is_some());
    let url = Url::parse(text).ok().filter(|url| is_uri && ["http", "https"].contains(&url.scheme()));
    let url = url.filter(|url| url.fragment().is_none()).ok_or("is not a URL, such as https://host:9000")?;
    if url.username().is_empty() && url.password().is_none() { Ok(url) } else { Err("must not hold credentials") }
}
