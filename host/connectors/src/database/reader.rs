//! Steps through a server's message without trusting its lengths.

use ytferry_engine::{Error, Result};

#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

#[cold]
pub fn malformed() -> Error {
    Error::failed("the database sent a malformed message")
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(malformed)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    #[inline]
    pub fn big_endian(&mut self, width: usize) -> Result<u64> {
        Ok(self.take(width)?.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    #[inline]
    pub fn little_endian(&mut self, width: usize) -> Result<u64> {
        Ok(self.take(width)?.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// Steps over the zero byte too.
    pub fn until_zero(&mut self) -> Result<&'a [u8]> {
        let text = self.take(self.0.iter().position(|&byte| byte == 0).ok_or_else(malformed)?)?;
        self.byte().map(|_| text)
    }

    /// MySQL's length-encoded integer.
    #[inline]
    pub fn packed(&mut self) -> Result<u64> {
        match self.byte()? {
            0xFC => self.little_endian(2),
            0xFD => self.little_endian(3),
            0xFE => self.little_endian(8),
            small => Ok(small.into()),
        }
    }

    #[inline]
    pub fn packed_string(&mut self) -> Result<&'a [u8]> {
        let length = self.packed()?;
        self.take(length as usize)
    }
}

/// The signed integer whose `width` low bytes are those of `bits`.
#[inline]
pub fn sign_extend(bits: u64, width: usize) -> i64 {
    let unused = 64 - 8 * width.clamp(1, 8);
    (bits << unused) as i64 >> unused
}
