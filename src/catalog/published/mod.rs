//! A store on a server: its parts, and a commit that holds its catalog's tables.

mod commit;
mod note;
mod publisher;
mod replica;

pub use note::is_published;
pub use publisher::{Publication, PublishOptions, publish};
pub use replica::Replica;
