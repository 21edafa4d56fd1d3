//! Ranges, the row pipeline, retries, the memory budget and the report.
