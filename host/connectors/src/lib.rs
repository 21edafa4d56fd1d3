//! Sources and sinks: tables, files and archives.

pub mod cypress;
