//! Users' files and tables, in and out.

#[cfg_attr(not(feature = "input"), allow(dead_code, reason = "the readers of files use the rest"))]
pub mod table;

#[cfg(feature = "export")]
pub mod export;

#[cfg(feature = "input")]
pub mod input;
