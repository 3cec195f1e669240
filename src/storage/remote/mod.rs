//! Files on a server: `s3://`, `https://` and `http://`. A file is fetched whole and verified, or else as it is read.

mod cache;
mod download;
mod folder;
mod lazy;
mod location;
mod open;
mod s3;
mod s3_settings;
mod transport;
mod upload;
mod web;

pub use folder::Folder;
pub use location::names_folder;
pub use open::fetch;
pub use upload::Upload;
