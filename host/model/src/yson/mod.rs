//! YSON, text and binary. There is one grammar, so readers have no mode.
//!
//! [`Node`] is a whole value in memory, and [`from_node`] and [`to_node`] connect it to serde. [`Parser`] and
//! [`Writer`] work event by event, and [`ItemSplitter`] cuts a stream that arrives in pieces into rows.

pub mod binary;
mod de;
mod error;
mod lexer;
mod node;
mod parser;
mod ser;
mod splitter;
mod text;
mod writer;

pub use de::{field_names, from_node};
pub use error::{ShapeError, SyntaxError};
pub use lexer::{Lexer, Scalar, Token};
pub use node::{Map, Node, Value};
pub use parser::{Event, Kind, MAX_DEPTH, Parser};
pub use ser::to_node;
pub use splitter::ItemSplitter;
pub use writer::{Format, Writer};

/// Parses one value.
pub fn parse(input: impl AsRef<[u8]>) -> Result<Node, SyntaxError> {
    let mut parser = Parser::new(input.as_ref(), Kind::Node);
    let node = parser.node()?;
    parser.finish()?;
    Ok(node)
}

/// Parses values separated by `;`, such as the rows of a table.
pub fn parse_list_fragment(input: impl AsRef<[u8]>) -> Result<Vec<Node>, SyntaxError> {
    let mut parser = Parser::new(input.as_ref(), Kind::ListFragment);
    let mut items = Vec::new();
    while let Some(first) = parser.next_event()? {
        items.push(parser.node_from(first)?);
    }
    Ok(items)
}

/// Parses `key = value` pairs separated by `;`.
pub fn parse_map_fragment(input: impl AsRef<[u8]>) -> Result<Map, SyntaxError> {
    Parser::new(input.as_ref(), Kind::MapFragment).pairs()
}

/// Builds a [`Map`] from `key => value` pairs, converting each value into a [`Node`].
#[macro_export]
macro_rules! map {
    () => { $crate::yson::Map::new() };
    ($($key:expr => $value:expr),+ $(,)?) => {{
        let mut map = $crate::yson::Map::new();
        $(map.insert($key, $value);)+
        map
    }};
}
