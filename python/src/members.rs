//! Hashing the strings of a Python set where they lie.
//!
//! Those of a large corpus are all out of the cache. An iterator touches each as it yields it, and so waits for the memory
//! once for every string. The slot that the garbage collector uses only names them, so many can be on their way together.

#![allow(unsafe_code, reason = "a type's slots have no safe interface")]

use std::ffi::{c_int, c_void};

use lshdb::Item;
use lshdb::kernels::prefetch_at;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyFrozenSet, PySet, PyString};

/// The strings that are on their way while one is hashed.
const AHEAD: usize = 32;

unsafe extern "C" fn collect(member: *mut ffi::PyObject, members: *mut c_void) -> c_int {
    // SAFETY: `hash_strings` passes its list, and does not use it meanwhile.
    unsafe { &mut *members.cast::<Vec<*mut ffi::PyObject>>() }.push(member);
    0
}

/// The hashes of the members of a plain `set` or `frozenset` of plain strings. For anything else, `None`.
pub fn hash_strings(set: &Bound<PyAny>) -> Option<Vec<u64>> {
    let is_plain = set.is_exact_instance_of::<PyFrozenSet>() || set.is_exact_instance_of::<PySet>();
    let len = is_plain.then(|| set.len().ok())??;
    let mut members = Vec::<*mut ffi::PyObject>::with_capacity(len);
    // SAFETY: the slot is null or a `traverseproc`, which is called as the collector calls it: with the GIL, and with an
    // object of its own type.
    unsafe {
        let slot = ffi::PyType_GetSlot(set.get_type_ptr(), ffi::Py_tp_traverse);
        std::mem::transmute::<*mut c_void, Option<ffi::traverseproc>>(slot)?(
            set.as_ptr(),
            collect,
            (&raw mut members).cast(),
        );
    }
    // The collector must be told of all that a set refers to, so as many objects as it has members are just those.
    (members.len() == len).then_some(())?;
    // A short string lies just after its header.
    let prefetch = |member: &*mut ffi::PyObject| {
        [0, 48, 96].into_iter().for_each(|at| prefetch_at(member.cast::<u8>().wrapping_add(at)))
    };
    members.iter().take(AHEAD).for_each(prefetch);
    let mut hashes = Vec::with_capacity(len);
    for (at, &member) in members.iter().enumerate() {
        members.get(at + AHEAD).into_iter().for_each(prefetch);
        // SAFETY: the set holds a reference to each member. Nothing can change the set while the GIL is held and no Python
        // code runs, and the first step that could run any, an error, is the last.
        let member = unsafe { Borrowed::from_ptr(set.py(), member) };
        hashes.push(Item::hash_text(member.cast_exact::<PyString>().ok()?.to_str().ok()?));
    }
    Some(hashes)
}
