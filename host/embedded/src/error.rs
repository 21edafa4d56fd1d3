//! Errors in YTsaurus's shape: a code, a message, attributes and inner errors.

use std::{fmt, io};

use ytferry_model::batch::Fault;
use ytferry_model::map;
use ytferry_model::ypath::PathError;
use ytferry_model::yson::{Map, Node, ShapeError, SyntaxError};

pub(crate) mod code {
    pub const GENERIC: i64 = 1;
    pub const REQUEST_QUEUE_FULL: i64 = 108;
    pub const INVALID_CREDENTIALS: i64 = 111;
    pub const NO_SUCH_RUNNING_OPERATION: i64 = 200;
    pub const SORT_ORDER: i64 = 301;
    pub const DUPLICATE_KEY: i64 = 306;
    pub const SCHEMA_VIOLATION: i64 = 307;
    pub const ROW_WEIGHT: i64 = 308;
    pub const TIMESTAMP_OUT_OF_RANGE: i64 = 313;
    pub const BAD_SCHEMA: i64 = 314;
    pub const INCOMPATIBLE_SCHEMAS: i64 = 316;
    pub const TOO_MANY_KEYS: i64 = 319;
    pub const TOO_MANY_VALUES: i64 = 321;
    pub const MISSING_REQUIRED_COLUMN: i64 = 323;
    pub const INVALID_DOUBLE: i64 = 325;
    pub const VALUE_TOO_LONG: i64 = 326;
    pub const SAME_TRANSACTION_LOCK: i64 = 400;
    pub const DESCENDANT_TRANSACTION_LOCK: i64 = 401;
    pub const CONCURRENT_TRANSACTION_LOCK: i64 = 402;
    pub const PENDING_LOCK: i64 = 403;
    pub const RESOLVE: i64 = 500;
    pub const ALREADY_EXISTS: i64 = 501;
    pub const TOO_MANY_CHILDREN: i64 = 502;
    pub const STRING_TOO_LONG: i64 = 503;
    pub const ATTRIBUTE_TOO_LARGE: i64 = 504;
    pub const KEY_TOO_LONG: i64 = 505;
    pub const AUTHENTICATION: i64 = 900;
    pub const ACCESS_DENIED: i64 = 901;
    pub const USER_QUEUE_FULL: i64 = 904;
    pub const PREREQUISITE: i64 = 1002;
    pub const ROW_LOCK_CONFLICT: i64 = 1700;
    pub const NO_SUCH_TABLET: i64 = 1701;
    pub const TABLET_NOT_MOUNTED: i64 = 1702;
    pub const STALE_MOUNT: i64 = 1704;
    pub const INVALID_TABLET_STATE: i64 = 1706;
    pub const INPUT_ROW_LIMIT: i64 = 1709;
    pub const OUTPUT_ROW_LIMIT: i64 = 1710;
    pub const TABLE_NOT_SORTED: i64 = 1716;
    pub const TOO_MANY_ROWS: i64 = 1717;
    pub const NO_SUCH_OPERATION: i64 = 1915;
    pub const NO_SUCH_TRANSACTION: i64 = 11000;
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub(crate) struct Error {
    pub code: i64,
    pub message: String,
    attributes: Box<Map>,
    inner: Vec<Error>,
}

impl Error {
    pub fn new(code: i64, message: String) -> Self {
        Self { code, message, attributes: Box::default(), inner: Vec::new() }
    }

    pub fn unsupported(what: impl fmt::Display) -> Self {
        error!("The embedded cluster does not implement {what}")
    }

    pub fn with(mut self, key: &str, value: impl Into<Node>) -> Self {
        self.attributes.insert(key, value);
        self
    }

    pub fn caused_by(mut self, cause: impl Into<Self>) -> Self {
        self.inner.push(cause.into());
        self
    }

    pub fn to_node(&self) -> Node {
        let mut error =
            map! { "code" => self.code, "message" => self.message.as_str(), "attributes" => *self.attributes.clone() };
        if !self.inner.is_empty() {
            error.insert("inner_errors", Node::list(self.inner.iter().map(Self::to_node)));
        }
        error.into()
    }

    pub fn from_node(node: &Node) -> Self {
        let inner = node.get("inner_errors").and_then(Node::as_list).unwrap_or_default();
        Self {
            code: node.get("code").and_then(Node::as_i64).unwrap_or(code::GENERIC),
            message: String::from_utf8_lossy(node.get("message").and_then(Node::as_bytes).unwrap_or_default()).into(),
            attributes: Box::new(node.get("attributes").and_then(Node::as_map).cloned().unwrap_or_default()),
            inner: inner.iter().map(Self::from_node).collect(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.message)?;
        self.inner.iter().try_for_each(|inner| write!(out, ": {inner}"))
    }
}

impl std::error::Error for Error {}

macro_rules! from_message {
    ($($source:ty),+) => {$(
        impl From<$source> for Error {
            fn from(cause: $source) -> Self {
                Self::new(code::GENERIC, cause.to_string())
            }
        }
    )+};
}

from_message!(io::Error, Fault, PathError, ShapeError, SyntaxError, serde_json::Error, redb::Error);

/// `error!("...")` has the generic code, and `error!(RESOLVE, "...")` the named one.
macro_rules! new_error {
    ($code:ident, $($message:tt)+) => { $crate::error::Error::new($crate::error::code::$code, format!($($message)+)) };
    ($($message:tt)+) => { $crate::error::error!(GENERIC, $($message)+) };
}

macro_rules! bail {
    ($($error:tt)+) => { return Err($crate::error::error!($($error)+)) };
}

pub(crate) use {bail, new_error as error};
