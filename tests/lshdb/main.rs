//! Tests of the public API and of the command, on real files. They are one binary, because linking each costs seconds.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a helper fails its test by panicking")]

mod support;

mod answers;
mod bad_input;
mod conformance;
mod damage;
mod determinism;
mod diagnosis;
mod drift;
mod eval;
mod forgery;
mod hashing;
mod plan;
mod radius;
mod recall;
mod shipping;
mod spheres;
mod storage;
mod store;

#[cfg(feature = "cli")]
mod command;
#[cfg(feature = "input")]
mod input;
#[cfg(all(feature = "cli", unix))]
mod process;
