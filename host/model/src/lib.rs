//! YSON, YPath, schemas and row batches, without I/O.
