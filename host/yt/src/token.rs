use std::fmt;
use std::path::Path;

use ytferry_engine::{Context, Error, Result};

/// An OAuth token. It has no `Display`, and `Debug` hides it.
#[derive(Clone, PartialEq, Eq)]
pub struct Token(String);

impl Token {
    /// Drops what an editor or a shell leaves around a token. An empty one is none.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let token = text.trim_start_matches('\u{feff}').trim();
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::spec("a token is one word of printable ASCII, and this one is not"));
        }
        Ok((!token.is_empty()).then(|| Self(token.to_owned())))
    }

    pub fn read(file: &Path) -> Result<Option<Self>> {
        let text = std::fs::read_to_string(file).map_err(Error::spec);
        text.and_then(|text| Self::parse(&text)).with_context(|| format!("token file {}", file.display()))
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}
