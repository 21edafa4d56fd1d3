//! Sources and sinks: tables, files and archives.

pub mod archive;
pub mod cypress;
pub mod database;
pub mod dynamic;
pub mod files;
