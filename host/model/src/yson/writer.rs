use std::borrow::Cow;

use super::{Event, Kind, Map, Node, Scalar, Value, binary, text};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[default]
    Binary,
    Text,
    Pretty,
}

/// Appends YSON to a buffer, byte for byte as YTsaurus would. The events must form valid YSON.
#[derive(Debug)]
pub struct Writer<'a> {
    out: &'a mut Vec<u8>,
    format: Format,
    kind: Kind,
    depth: usize,
    /// A key or attributes were written, so the next value goes on the same line.
    mid_item: bool,
    container_is_empty: bool,
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>, format: Format, kind: Kind) -> Self {
        Self { out, format, kind, depth: 0, mid_item: false, container_is_empty: false }
    }

    #[inline]
    pub fn event(&mut self, event: &Event<'_>) {
        match event {
            Event::Scalar(scalar) => self.scalar(scalar),
            Event::Key(key) => self.key(key),
            Event::BeginList => self.open(b'['),
            Event::BeginMap => self.open(b'{'),
            Event::BeginAttributes => self.open(b'<'),
            Event::EndList => self.close(b']'),
            Event::EndMap => self.close(b'}'),
            Event::EndAttributes => self.close(b'>'),
        }
    }

    #[inline]
    pub fn scalar(&mut self, scalar: &Scalar<'_>) {
        self.begin_item();
        self.spell(scalar);
        self.end_value();
    }

    #[inline]
    pub fn key(&mut self, key: &[u8]) {
        self.begin_item();
        self.spell(&Scalar::String(Cow::Borrowed(key)));
        match self.format {
            Format::Pretty => self.out.extend_from_slice(b" = "),
            _ => self.out.push(b'='),
        }
        self.mid_item = true;
    }

    pub fn node(&mut self, node: &Node) {
        if !node.attributes().is_empty() {
            self.open(b'<');
            self.pairs(node.attributes());
            self.close(b'>');
        }
        match &node.value {
            Value::List(items) => {
                self.open(b'[');
                items.iter().for_each(|item| self.node(item));
                self.close(b']');
            }
            Value::Map(map) => {
                self.open(b'{');
                self.pairs(map);
                self.close(b'}');
            }
            _ => self.scalar(&node.as_scalar().unwrap_or(Scalar::Entity)),
        }
    }

    pub fn pairs(&mut self, map: &Map) {
        for (key, value) in map {
            self.key(key);
            self.node(value);
        }
    }

    #[inline]
    fn spell(&mut self, scalar: &Scalar<'_>) {
        match self.format {
            Format::Binary => binary::write_scalar(self.out, scalar),
            Format::Text | Format::Pretty => text::write_scalar(self.out, scalar),
        }
    }

    #[inline]
    fn open(&mut self, mark: u8) {
        self.begin_item();
        self.out.push(mark);
        self.depth += 1;
        self.container_is_empty = true;
    }

    #[inline]
    fn close(&mut self, mark: u8) {
        self.depth = self.depth.saturating_sub(1);
        if self.format == Format::Pretty && !self.container_is_empty {
            self.new_line();
        }
        self.container_is_empty = false;
        self.out.push(mark);
        if mark != b'>' {
            return self.end_value();
        }
        if self.format == Format::Pretty {
            self.out.push(b' ');
        }
        self.mid_item = true;
    }

    #[inline]
    fn begin_item(&mut self) {
        if self.format == Format::Pretty && !self.mid_item && self.depth > 0 {
            self.new_line();
        }
        self.mid_item = false;
        self.container_is_empty = false;
    }

    #[inline]
    fn end_value(&mut self) {
        if self.depth > 0 || self.kind != Kind::Node {
            self.out.push(b';');
            if self.depth == 0 && self.format != Format::Binary {
                self.out.push(b'\n');
            }
        }
    }

    fn new_line(&mut self) {
        self.out.push(b'\n');
        self.out.resize(self.out.len() + 4 * self.depth, b' ');
    }
}
