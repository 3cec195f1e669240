//! Files on a server: `s3://`, `https://` and `http://`. A file is fetched whole, verified, and then used from a cache.

mod cache;
mod download;
mod location;
mod s3;
mod s3_settings;
mod transport;
mod upload;
mod web;

pub use download::fetch;
pub use upload::Upload;
