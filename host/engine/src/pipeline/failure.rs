//! Turns a plugin's fault into what the user reads.

use std::sync::Arc;

use ytferry_model::batch::{Fault, FaultKind};

use crate::Error;

/// How much of what a plugin says about a row may be shown. Cells are hidden in a run that has secrets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disclosure {
    Everything,
    /// For built-in plugins, which keep cells out of their messages.
    AllButValues,
    Nothing,
}

/// A plugin, as messages name it.
#[derive(Clone, Debug)]
pub struct Culprit {
    /// Such as "transform mask".
    pub name: Arc<str>,
    pub disclosure: Disclosure,
}

impl Culprit {
    pub fn blame(&self, fault: Fault, number: Option<u64>) -> Failure {
        Failure::Plugin { culprit: self.clone(), fault, number }
    }

    /// The error for a fault that belongs to no row.
    pub fn error(&self, fault: Fault) -> Error {
        self.blame(fault, None).into_error(|_| None)
    }

    fn disclose(&self, mut fault: Fault) -> Fault {
        match (self.disclosure, fault.kind) {
            (Disclosure::Everything, _) => {}
            (Disclosure::Nothing, FaultKind::Data | FaultKind::Options) => {
                let message = "its reason is hidden, since it may quote a cell and the spec has secrets";
                return Fault::new(fault.kind, message.into());
            }
            _ => fault.value = None,
        }
        fault
    }
}

/// A row that a plugin cannot take.
#[derive(Clone, Debug)]
pub struct BadRow {
    pub culprit: Culprit,
    pub fault: Fault,
    /// Counted from 0 at the start of the range.
    pub number: u64,
}

/// Why a stream stopped.
#[derive(Debug)]
pub enum Failure {
    Plugin { culprit: Culprit, fault: Fault, number: Option<u64> },
    Other(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<BadRow> for Failure {
    fn from(bad: BadRow) -> Self {
        bad.culprit.blame(bad.fault, Some(bad.number))
    }
}

impl Failure {
    /// `name_row` says what the user calls the row with a given number.
    pub fn into_error(self, name_row: impl Fn(u64) -> Option<String>) -> Error {
        let (culprit, fault, number) = match self {
            Self::Plugin { culprit, fault, number } => (culprit, fault, number),
            Self::Other(error) => return error,
        };
        let row = number.and_then(name_row).map(|row| format!(", {row}")).unwrap_or_default();
        let fault = culprit.disclose(fault);
        let message = format!("{}{row}: {fault}", culprit.name);
        match fault.kind {
            FaultKind::Options => Error::spec(message),
            _ => Error::failed(message),
        }
    }
}
