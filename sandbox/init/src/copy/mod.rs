//! The init's part where the workload has a copy of its folders: [`fill`] makes the copy, and [`changes`] tells what
//! became of it.

pub(crate) mod changes;
pub(crate) mod fill;
