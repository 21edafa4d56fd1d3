//! Reads the values of a row.

use ytferry_rows::{Pending, write_cell};
use ytferry_sdk::schema::cell::{Respeller, Spelling, check_decimal, check_string};
use ytferry_sdk::{Cell, Fault, Primitive, Result, Type, check_cell, skip_typed, wire};

use crate::layout::Layout;

pub(crate) const RESPELLER: Respeller = Respeller { from: None, to: Spelling::POSITIONAL, convert_numbers: false };

/// Why a row was not read: `None` if the input ends inside it.
pub(crate) type Stop = Option<Fault>;

#[cold]
pub(crate) fn bad<T>(reason: impl std::fmt::Display) -> Result<T, Stop> {
    Err(Some(Fault::data(reason)))
}

pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline(always)]
    fn bytes(&mut self, length: usize) -> Result<&'a [u8], Stop> {
        let (bytes, rest) = self.0.split_at_checked(length).ok_or(None)?;
        self.0 = rest;
        Ok(bytes)
    }

    #[inline(always)]
    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N], Stop> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(None)?;
        self.0 = rest;
        Ok(*bytes)
    }

    #[inline(always)]
    pub(crate) fn unsigned(&mut self, width: usize) -> Result<u64, Stop> {
        Ok(match width {
            8 => u64::from_le_bytes(self.array()?),
            1 => u8::from_le_bytes(self.array()?).into(),
            2 => u16::from_le_bytes(self.array()?).into(),
            _ => u32::from_le_bytes(self.array()?).into(),
        })
    }

    #[inline(always)]
    pub(crate) fn flag(&mut self) -> Result<bool, Stop> {
        match self.array()? {
            [flag @ ..2] => Ok(flag == 1),
            [other] => bad(format_args!("expected the byte 0 or 1, found {other}")),
        }
    }

    #[inline(always)]
    pub(crate) fn string(&mut self) -> Result<&'a [u8], Stop> {
        let length = u32::from_le_bytes(self.array()?) as usize;
        Pending::check_size(length)?;
        self.bytes(length)
    }

    /// Reads a value that a cell can borrow from the input; any other is left unread.
    #[inline(always)]
    pub(crate) fn scalar(&mut self, layout: &Layout) -> Result<Option<Cell<'a>>, Stop> {
        let out_of_range = |cell| Err(Some(Fault::data("it is out of range for the column").with_value(cell)));
        Ok(Some(match *layout {
            Layout::Nothing => Cell::Null,
            Layout::Boolean => Cell::Boolean(self.flag()?),
            Layout::Signed { width, min, max } => {
                let spare = 64 - 8 * width;
                match (self.unsigned(width)? as i64) << spare >> spare {
                    value if (min..=max).contains(&value) => Cell::Int64(value),
                    value => return out_of_range(Cell::Int64(value)),
                }
            }
            Layout::Unsigned { width, max } => match self.unsigned(width)? {
                value if value <= max => Cell::Uint64(value),
                value => return out_of_range(Cell::Uint64(value)),
            },
            Layout::Double(primitive) => {
                let cell = Cell::Double(f64::from_le_bytes(self.array()?));
                if primitive != Primitive::Double {
                    check_cell(&primitive.into(), cell)?;
                }
                cell
            }
            Layout::String(primitive) => {
                let bytes = self.string()?;
                if primitive != Primitive::String {
                    check_string(primitive, bytes).map_err(Fault::data)?;
                }
                Cell::String(bytes)
            }
            _ => return Ok(None),
        }))
    }

    /// Appends any value as canonical YSON, and its `;`.
    #[inline(always)]
    fn item(&mut self, layout: &Layout, out: &mut Vec<u8>) -> Result<(), Stop> {
        self.node(layout, out)?;
        out.push(b';');
        Ok(())
    }

    #[inline(always)]
    fn node(&mut self, layout: &Layout, out: &mut Vec<u8>) -> Result<(), Stop> {
        if let Layout::String(Primitive::String | Primitive::Utf8) = layout
            && let Some((length, text)) = self.0.split_first_chunk()
            && let length @ ..=32 = u32::from_le_bytes(*length) as usize
            && let Some(block) = text.first_chunk::<32>().filter(|_| wire::is_short_ascii(text, 0, length))
        {
            wire::append_block(out, [wire::STRING, 2 * length as u8], 2);
            wire::append_block(out, *block, length);
            self.0 = &text[length..];
            return Ok(());
        }
        match self.scalar(layout)? {
            Some(cell) => write_cell(out, cell),
            None => self.composite(layout, out)?,
        }
        Ok(())
    }

    pub(crate) fn composite(&mut self, layout: &Layout, out: &mut Vec<u8>) -> Result<(), Stop> {
        match layout {
            Layout::Reversed { width, precision } => {
                let bytes = self.bytes(*width)?;
                write_cell(out, Cell::String(bytes));
                let start = out.len() - width;
                out[start..].reverse();
                if let Some(precision) = precision {
                    out[start] ^= 0x80;
                    check_decimal(*precision, &out[start..]).map_err(Fault::data)?;
                }
            }
            Layout::Yson(ty) => write_canonical(ty, self.string()?, out)?,
            Layout::Optional { .. } if !self.flag()? => out.push(b'#'),
            Layout::Optional { item, wrapped: false } => self.node(item, out)?,
            Layout::Optional { item, wrapped: true } => self.tuple(std::slice::from_ref(item), out)?,
            Layout::Tuple(items) => self.tuple(items, out)?,
            Layout::List(item) => {
                let start = out.len();
                out.push(b'[');
                loop {
                    match self.array()? {
                        [0] => self.item(item, out)?,
                        [0xFF] => break,
                        [tag] => return bad(format_args!("a list has no child {tag}")),
                    }
                    // Items without bytes on the wire still take room here.
                    Pending::check_size(out.len() - start)?;
                }
                out.push(b']');
            }
            Layout::Variant { tag_width, alternatives } => {
                let tag = self.unsigned(*tag_width)?;
                let Some(item) = alternatives.get(tag as usize) else {
                    return bad(format_args!("the variant has no child {tag}"));
                };
                out.push(b'[');
                write_cell(out, Cell::Int64(tag as i64));
                out.push(b';');
                self.node(item, out)?;
                out.extend_from_slice(b";]");
            }
            _ => {}
        }
        Ok(())
    }

    fn tuple(&mut self, items: &[Layout], out: &mut Vec<u8>) -> Result<(), Stop> {
        out.push(b'[');
        for item in items {
            self.item(item, out)?;
        }
        out.push(b']');
        Ok(())
    }
}

/// A `yson32` may be spelled in any way.
fn write_canonical(ty: &Type, node: &[u8], out: &mut Vec<u8>) -> Result<()> {
    if skip_typed(ty, node, 0) == Some(node.len()) {
        out.extend_from_slice(node);
        return Ok(());
    }
    let start = out.len();
    RESPELLER.value(ty, node, out).map_err(Fault::data)?;
    skip_typed(ty, out, start).map(drop).ok_or_else(|| Fault::data("values are nested more than 255 deep"))
}
