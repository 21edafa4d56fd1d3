//! Sources and sinks: static and dynamic tables, files, archives and databases.

pub mod archive;
pub mod cypress;
pub mod database;
pub mod dynamic;
pub mod files;
