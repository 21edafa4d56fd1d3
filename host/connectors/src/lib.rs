//! Sources and sinks: tables, files and archives.
