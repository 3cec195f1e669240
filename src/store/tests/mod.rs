//! The writers on a simulated disk: power cuts, kills, failing steps, and agreement with a plain model.

mod builds;
mod crashes;
mod disk;
mod driver;
mod failures;
mod image;
mod model;
mod random;
mod scripts;
