//! The operations and routes that are put under faults.

mod backup;
mod copy;
mod files;
mod load;
mod shape;

use self::backup::{Export, Restore};
use self::copy::Copy;
use self::files::{ExportFiles, RestoreFiles};
use self::load::{Load, Target};
use self::shape::Shape;
use super::proxy::Fault;
use super::world::{Contents, OUTPUT, World, contents};
use crate::remote_copy::MASK;

pub trait Case: Send + Sync + std::fmt::Debug {
    /// Puts a new version of the data where the operation reads it, and gives what it is.
    fn write_source(&self, world: &World, version: u64) -> Contents;

    fn spec(&self, world: &World) -> String;

    /// What the destination holds after a run from `source`, when it held `before`.
    fn expected(&self, _before: &Contents, source: &Contents) -> Contents {
        source.clone()
    }

    fn destination(&self, world: &World) -> Contents {
        contents(&world.west, OUTPUT)
    }

    /// How this operation's source can send wrong data unannounced.
    fn damage(&self, _position: usize) -> Fault {
        Fault::SilentlyEmpty
    }

    /// Whether a rerun keeps the ranges that were stored.
    fn resumes(&self) -> bool {
        true
    }

    /// Whether a run that was frozen leaves alone what a later run has published meanwhile. The others may finish
    /// after it, with the source as they had opened it.
    fn notices_a_successor(&self) -> bool {
        false
    }
}

/// Their number has no factor in common with that of the ordeals, so that every pair comes up.
pub fn all() -> Vec<Box<dyn Case>> {
    let copy = |shape, keys| Box::new(Copy { shape, keys, append: false });
    vec![
        copy(Shape::Table, "route=relay"),
        copy(Shape::Table, MASK),
        copy(Shape::Table, "route=native"),
        copy(Shape::SmallTable, "route=relay"),
        copy(Shape::File, "route=relay"),
        copy(Shape::Tree, "route=relay"),
        Box::new(Copy { shape: Shape::Table, keys: "route=relay", append: true }),
        Box::new(Copy { shape: Shape::SmallTable, keys: "route=transcode", append: true }),
        Box::new(Export(Shape::Table)),
        Box::new(Export(Shape::Tree)),
        Box::new(Export(Shape::LargeFile)),
        Box::new(Restore(Shape::Table)),
        Box::new(Restore(Shape::Tree)),
        Box::new(Load(Target::Static)),
        Box::new(Load(Target::Sorted)),
        Box::new(Load(Target::Swapped("direct"))),
        Box::new(Load(Target::Swapped("via_static"))),
        Box::new(Load(Target::Live)),
        Box::new(ExportFiles),
        Box::new(RestoreFiles),
        copy(Shape::Table, "executor={type=cluster; job_count=2; binary=\"stand-in\"}"),
    ]
}
