//! Tests of the public API and of the command, on real files. They are one binary, because linking each costs seconds.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a helper fails its test by panicking")]

mod support;

mod answers;
mod bad_input;
mod boilerplate;
mod conformance;
mod crowds;
mod damage;
mod dedup;
mod determinism;
mod diagnosis;
mod drift;
mod eval;
mod forgery;
mod golden;
mod hamming;
mod hashing;
mod interrupting;
mod links;
mod minhash;
mod payloads;
mod pieces;
mod plan;
mod q4;
mod radius;
mod random_damage;
mod recall;
mod salvage;
mod shingles;
mod shipping;
mod spheres;
mod storage;
mod store;

#[cfg(feature = "cli")]
mod column_indexes;
#[cfg(feature = "cli")]
mod command;
#[cfg(feature = "cli")]
mod command_dedup;
#[cfg(feature = "cli")]
mod command_payloads;
#[cfg(feature = "input")]
mod export;
#[cfg(feature = "sql")]
mod filters;
#[cfg(feature = "input")]
mod input;
#[cfg(feature = "input")]
mod input_binary;
#[cfg(feature = "input")]
mod input_lines;
#[cfg(feature = "input")]
mod input_text;
#[cfg(feature = "sql")]
mod manual;
#[cfg(all(feature = "cli", unix))]
mod process;
#[cfg(all(feature = "serve", unix))]
mod serve;
#[cfg(feature = "cli")]
mod values;
