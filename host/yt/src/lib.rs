//! The YTsaurus HTTP API client.
