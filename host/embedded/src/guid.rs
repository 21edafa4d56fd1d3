//! Object ids.

use std::fmt;
use std::str::FromStr;

use ytferry_model::yson::Node;

use crate::error::{Error, error};

/// Four 32-bit groups, written in hex without leading zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Guid(pub u128);

impl Guid {
    /// Where a transaction is expected, this id means "none".
    pub const NULL: Self = Self(0);

    pub fn object_type(self) -> u16 {
        (self.0 >> 32) as u16
    }

    /// A fresh id. As on a real cluster, the low half of the third group is the object's type.
    pub fn new(object_type: u16) -> Self {
        Self(random_bits() & !(0xffff << 32) | u128::from(object_type) << 32)
    }
}

impl fmt::Display for Guid {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [a, b, c, d] = [96, 64, 32, 0].map(|shift| (self.0 >> shift) as u32);
        write!(out, "{a:x}-{b:x}-{c:x}-{d:x}")
    }
}

impl FromStr for Guid {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.split('-').map(|group| u32::from_str_radix(group, 16)).collect::<Result<Vec<_>, _>>() {
            Ok(groups) if groups.len() == 4 => Ok(Self(groups.iter().fold(0, |id, &g| id << 32 | u128::from(g)))),
            _ => Err(error!("Error parsing GUID {text:?}")),
        }
    }
}

/// 128 bits from the operating system, fit for a secret.
pub(crate) fn random_bits() -> u128 {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the operating system provides random bytes");
    u128::from_le_bytes(bytes)
}

impl From<Guid> for Node {
    fn from(id: Guid) -> Self {
        id.to_string().into()
    }
}

impl TryFrom<String> for Guid {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}
