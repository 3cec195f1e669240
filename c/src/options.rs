//! How to open an index.

use std::ffi::c_char;

use crate::arguments::{given, text};
use crate::error::{Error, guarded};

/// How to open an index.
pub struct Options(pub engine::OpenOptions);

/// The default options, to be freed.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_options_new() -> Box<Options> {
    Box::new(Options(engine::OpenOptions::default()))
}

/// Checks every byte on opening. Otherwise each block is checked when it is first used.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_options_verify(options: Option<&mut Options>, verify: bool) {
    options.into_iter().for_each(|options| options.0.verify = verify);
}

/// Reads the file into the page cache on opening, so that the first searches do not wait for the disk.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_options_warm(options: Option<&mut Options>, warm: bool) {
    options.into_iter().for_each(|options| options.0.warm = warm);
}

/// Fetches from a URL only what searches read, into a cache of at most `cache_bytes` on the disk; 0 is the default size.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_options_lazy(options: Option<&mut Options>, lazy: bool, cache_bytes: u64) {
    if let Some(Options(options)) = options {
        (options.lazy, options.cache) = (lazy, (cache_bytes > 0).then_some(cache_bytes));
    }
}

/// "mmap", or "pread" to copy and check every read in place of mapping the file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lshdb_options_io(options: Option<&mut Options>, io: *const c_char) -> Option<Box<Error>> {
    guarded(|| {
        // SAFETY: the header's contract.
        given("options", options)?.0.io = unsafe { text("io", io) }?.parse()?;
        Ok(())
    })
}

/// Refuses an index without this metadata, such as the model that the queries will come from. Calls add up.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lshdb_options_expect(
    options: Option<&mut Options>,
    key: *const c_char,
    value: *const c_char,
) -> Option<Box<Error>> {
    guarded(|| {
        // SAFETY: the header's contract.
        let (key, value) = unsafe { (text("key", key)?, text("value", value)?) };
        given("options", options)?.0.expect.insert(key.to_owned(), value.to_owned());
        Ok(())
    })
}

/// Refuses an index that records another digest, which is given in hex.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lshdb_options_digest(
    options: Option<&mut Options>,
    digest: *const c_char,
) -> Option<Box<Error>> {
    guarded(|| {
        // SAFETY: the header's contract.
        given("options", options)?.0.digest = Some(unsafe { text("digest", digest) }?.parse()?);
        Ok(())
    })
}

/// Frees options. An index that was opened with them keeps its own copy.
#[unsafe(no_mangle)]
pub extern "C" fn lshdb_options_free(options: Option<Box<Options>>) {
    drop(options);
}
