//! Which token stands for which user.

use std::path::Path;
use std::{fmt, fs};

use crate::OpenError;
use crate::master::ROOT_USER;

/// The tokens that a server accepts. With none, it accepts every request as `root`.
#[derive(Clone, Default)]
pub struct Tokens(Vec<(String, String)>);

impl Tokens {
    /// Also accepts `token`, as `user`. The server creates a user that does not exist yet.
    pub fn with(mut self, token: impl Into<String>, user: impl Into<String>) -> Self {
        self.0.push((token.into(), user.into()));
        self
    }

    /// Reads a file whose lines are `TOKEN`, which stands for `root`, or `TOKEN USER`.
    pub fn read(path: &Path) -> Result<Self, OpenError> {
        let refuse = |reason: String| OpenError::TokenFile { path: path.to_owned(), reason };
        let text = fs::read_to_string(path).map_err(|cause| refuse(cause.to_string()))?;
        let mut tokens = Self::default();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [] => {}
                [token, ..] if token.starts_with('#') => {}
                [token, ..] if tokens.user_of(token).is_some() => {
                    return Err(refuse(format!("line {number} repeats a token")));
                }
                [token] => tokens = tokens.with(token, ROOT_USER),
                [token, user] => tokens = tokens.with(token, user),
                _ => return Err(refuse(format!("line {number} is neither `TOKEN` nor `TOKEN USER`"))),
            }
        }
        if tokens.is_empty() { Err(refuse("it holds no token".into())) } else { Ok(tokens) }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn users(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(_, user)| user.as_str())
    }

    pub(crate) fn user_of(&self, offered: &str) -> Option<&str> {
        self.0.iter().find(|(token, _)| is_same_secret(token, offered)).map(|(_, user)| user.as_str())
    }
}

/// Compares every byte, so the time taken does not tell how much of a guess was right.
pub(crate) fn is_same_secret(secret: &str, offered: &str) -> bool {
    let differences = secret.bytes().zip(offered.bytes()).fold(0, |sum, (a, b)| sum | a ^ b);
    !secret.is_empty() && secret.len() == offered.len() && differences == 0
}

impl fmt::Debug for Tokens {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_list().entries(self.users()).finish()
    }
}
