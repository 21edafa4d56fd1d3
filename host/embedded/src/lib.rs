//! A one-machine cluster that speaks the YTsaurus HTTP API.
