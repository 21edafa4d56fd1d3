//! Rows between a connection and the decoder.

/// Rows laid end to end as PostgreSQL sends them: a 16-bit count of fields, then each field's 32-bit length, which
/// is -1 for a null, and its bytes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tuples {
    pub bytes: Vec<u8>,
    pub rows: usize,
}

pub type Field<'a> = Option<&'a [u8]>;

impl Tuples {
    /// Adds a row that is already in this form.
    #[inline]
    pub fn push_encoded(&mut self, tuple: &[u8]) {
        self.bytes.extend_from_slice(tuple);
        self.rows += 1;
    }

    pub fn push<'a>(&mut self, fields: impl ExactSizeIterator<Item = Field<'a>>) {
        self.push_encoded(&(fields.len() as u16).to_be_bytes());
        for field in fields {
            self.bytes.extend_from_slice(&field.map_or(-1, |bytes| bytes.len() as i32).to_be_bytes());
            self.bytes.extend_from_slice(field.unwrap_or_default());
        }
    }

    /// Allocates for each row, so it is not for bulk data.
    pub fn iter(&self) -> impl Iterator<Item = Vec<Field<'_>>> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || {
            let mut fields = Vec::new();
            rest = split_tuple(rest, &mut fields)?;
            Some(fields)
        })
    }
}

/// Puts the first row's fields in `fields` and gives what follows it, or `None` if the row is not whole.
#[inline]
pub fn split_tuple<'a>(bytes: &'a [u8], fields: &mut Vec<Field<'a>>) -> Option<&'a [u8]> {
    let (count, mut rest) = bytes.split_first_chunk()?;
    fields.clear();
    for _ in 0..u16::from_be_bytes(*count) {
        let length;
        (length, rest) = rest.split_first_chunk()?;
        fields.push(match usize::try_from(i32::from_be_bytes(*length)) {
            Ok(length) => Some(rest.split_off(..length)?),
            Err(_) => None,
        });
    }
    Some(rest)
}
