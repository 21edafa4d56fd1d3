use std::fmt;

use serde::{Deserialize, Serialize};
use ytferry_model::ypath::PathError;
use ytferry_model::yson::{ShapeError, SyntaxError};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What to do about an error. The layer that understands a failure sets it, and the loops above obey it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    /// The spec or the arguments are wrong.
    Spec,
    /// The same request may succeed later.
    Transient,
    /// A transaction is lost, so the work has to begin again from where that was started.
    Restart,
    /// Transient failures outlasted the retry policy's patience.
    Exhausted,
    Final,
    Interrupted,
}

/// A failure as a user reads it: where, why, and perhaps what to do. It must hold no secret.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Error {
    pub fault: Fault,
    pub message: String,
    pub hint: Option<String>,
    /// Every code in the cluster's tree of errors, if the cluster reported this.
    pub codes: Vec<i64>,
}

impl Error {
    pub fn new(fault: Fault, message: impl fmt::Display) -> Self {
        Self { fault, message: message.to_string(), hint: None, codes: Vec::new() }
    }

    pub fn spec(message: impl fmt::Display) -> Self {
        Self::new(Fault::Spec, message)
    }

    pub fn transient(message: impl fmt::Display) -> Self {
        Self::new(Fault::Transient, message)
    }

    pub fn failed(message: impl fmt::Display) -> Self {
        Self::new(Fault::Final, message)
    }

    /// A library's error with the chain of its causes.
    pub fn from_cause(fault: Fault, error: &dyn std::error::Error) -> Self {
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        Self::new(fault, message)
    }

    #[must_use]
    pub fn with_hint(self, hint: impl fmt::Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    #[must_use]
    pub fn with_fault(self, fault: Fault) -> Self {
        Self { fault, ..self }
    }

    #[must_use]
    pub fn with_codes(self, codes: Vec<i64>) -> Self {
        Self { codes, ..self }
    }

    /// Puts the place, or what was being done, before the message.
    #[must_use]
    pub fn context(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    pub fn has_code(&self, code: i64) -> bool {
        self.codes.contains(&code)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

macro_rules! final_errors {
    ($($source:ty),+) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::from_cause(Fault::Final, &error)
            }
        }
    )+};
}

final_errors!(PathError, ShapeError, SyntaxError, tokio::task::JoinError);

impl From<std::io::Error> for Error {
    /// Recovers an [`Error`] that passed through a `Read` or a `Write`.
    fn from(error: std::io::Error) -> Self {
        error.downcast().unwrap_or_else(|other| Self::from_cause(Fault::Final, &other))
    }
}

/// [`Error::context`] for results.
pub trait Context<T> {
    fn context(self, place: impl fmt::Display) -> Result<T>;
    fn with_context<D: fmt::Display>(self, place: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context(self, place: impl fmt::Display) -> Result<T> {
        self.with_context(|| place)
    }

    fn with_context<D: fmt::Display>(self, place: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|error| error.into().context(place()))
    }
}
