//! The vocabulary that every other module shares.

/// Implements `From` for an enum, for each type with the variant that holds it.
macro_rules! conversions {
    ($enum:ty: $($type:ty => $variant:ident),+) => {$(
        impl<'a> From<$type> for $enum {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )+};
}

mod batch;
pub mod bits;
mod document;
mod element;
mod error;
mod grouped;
mod id;
mod interrupt;
mod item_set;
pub(crate) mod json_text;
pub mod limits;
mod names;
mod normalise;
mod progress;
mod pulse;
pub(crate) mod q4;
mod rows;
mod shingles;
mod url;
mod value;
mod value_json;
mod value_order;
mod value_text;
mod value_time;
mod workers;

pub(crate) use batch::add_columns;
pub use batch::{Batch, Records};
pub use document::{Content, Document, Item, Shingle};
pub(crate) use element::Narrowest;
pub use element::{Element, StoreAs};
pub use error::{Damage, Error, Result};
pub(crate) use error::{IoContext, ensure};
pub(crate) use grouped::grouped;
pub use id::Id;
pub use interrupt::interruptible;
pub(crate) use interrupt::{checkpoint, checkpoint_now};
pub(crate) use item_set::ItemSet;
pub(crate) use names::named;
pub use names::{Family, Metric, Route, RowKind};
pub(crate) use normalise::Normaliser;
pub(crate) use progress::Reporter;
pub use progress::{Progress, Stage};
pub(crate) use pulse::Pulse;
pub use rows::Rows;
pub(crate) use shingles::{Cutter, Shingler, check_sizes, check_text_size};
pub(crate) use url::check_is_local;
pub use url::{is_url, without_secrets};
pub use value::{Column, Payload, Value};
pub(crate) use value_order::is_missing;
#[cfg(feature = "input")]
pub(crate) use value_time::parse_time;
pub(crate) use value_time::starts_with_year;
pub(crate) use workers::{Workers, kept_or_made, lock, lock_if_free};

/// Where a row lies in its file. Rows are kept in bucket order, so this is neither its id nor its place in the input.
pub(crate) type Position = u32;
