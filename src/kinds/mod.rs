//! The kinds of index. Each is one folder that owns its parameters, training, postings, search, cost and join, behind
//! [`Kind`] and [`Model`]. Nothing outside knows one from another: `registry` maps a family to its kind.

// Each uses only those above it.
mod shared;

mod interface;

mod lsh;

mod ivf;

mod minhash;

mod hamming;

mod registry;

pub use interface::{Kind, Model, Neighbours};
pub use lsh::{Agreement, Angle};
pub use registry::{check, check_join, of, variants};
pub use shared::*;

pub fn knob(name: &'static str, default: f32) -> f32 {
    thread_local!(static K: std::cell::RefCell<Vec<(&'static str, f32)>> = Default::default());
    K.with_borrow_mut(|k| {
        if let Some(x) = k.iter().find(|x| x.0.as_ptr() == name.as_ptr()) {
            return x.1;
        }
        let v = std::env::var(name).ok().and_then(|v| v.parse().ok()).unwrap_or(default);
        k.push((name, v));
        v
    })
}
