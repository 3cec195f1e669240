//! The C interface. It translates and calls the library; `include/lshdb.h` is generated from it.
//!
//! Pointers to its own objects are references and boxes here, which have the layout of C's pointers. So only texts and
//! arrays need `unsafe`, and C's side of the contract is written once, at the top of the header.

#![allow(unsafe_code, reason = "this is a foreign interface")]
#![allow(clippy::missing_safety_doc, reason = "the header states one contract for every function")]

#[cfg(panic = "abort")]
compile_error!("the C interface turns panics into errors, which needs panic = \"unwind\"");

mod arguments;
mod error;
mod found;
mod index;
mod options;
mod query;
mod rows;
mod search;

use std::ffi::{CString, c_char};

/// The release of the library, such as "0.2.0".
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Frees a text that a call handed over through a `char **`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lshdb_text_free(text: *mut c_char) {
    if !text.is_null() {
        // SAFETY: the caller got it from `arguments::handed_over`.
        drop(unsafe { CString::from_raw(text) });
    }
}

#[cfg(feature = "header")]
#[test]
fn the_header_is_current() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let (config, header) = (cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap(), "../include/lshdb.h");
    let mut generated = Vec::new();
    cbindgen::Builder::new()
        .with_config(config)
        .with_src(root.join("src/lib.rs"))
        .generate()
        .unwrap()
        .write(&mut generated);
    if std::env::var_os("LSHDB_WRITE_HEADER").is_some() {
        std::fs::write(root.join(header), &generated).unwrap();
    }
    let is_current = std::fs::read(root.join(header)).unwrap() == generated;
    assert!(is_current, "include/lshdb.h is stale; run LSHDB_WRITE_HEADER=1 cargo test -p lshdb-c --features header");
}
