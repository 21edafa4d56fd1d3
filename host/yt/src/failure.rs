//! The cluster's trees of errors, turned into one line and a decision.

use ytferry_engine::{Error, Fault};
use ytferry_model::ByteSlice;
use ytferry_model::yson::Node;

/// Codes to look for with [`Error::has_code`].
pub mod code {
    pub const UNAUTHENTICATED: i64 = 111;
    pub const NO_SUCH_OPERATION: i64 = 200;
    pub const TOO_MANY_OPERATIONS: i64 = 202;
    pub const SCHEMA_VIOLATION: i64 = 307;
    pub const LOCK_CONFLICT: i64 = 402;
    pub const NO_SUCH_PATH: i64 = 500;
    pub const ALREADY_EXISTS: i64 = 501;
    pub const ACCESS_DENIED: i64 = 901;
    pub const QUOTA_EXCEEDED: i64 = 902;
    pub const PREREQUISITE_FAILED: i64 = 1002;
    /// Back-pressure: the tablets cannot flush as fast as they are written.
    pub const WRITES_DISABLED: i64 = 1703;
    pub const INVALID_TABLET_STATE: i64 = 1706;
    pub const TOO_MANY_ROWS: i64 = 1717;
    pub const THROTTLED: i64 = 1725;
    pub const NO_SUCH_TRANSACTION: i64 = 11000;
}

const TRANSIENT: [i64; 11] = [2, 3, 100, 105, 108, 116, 904, 1911, 2100, 6002, code::TOO_MANY_OPERATIONS];
/// The balancer moves and reshards tablets by itself, so these are routine.
const TRANSIENT_OF_TABLETS: [i64; 17] =
    [102, 1700, 1701, 1702, 1703, 1704, 1707, 1712, 1713, 1721, 1725, 1735, 1736, 1740, 1744, 1745, 1746];
const CHUNK_ERRORS: std::ops::Range<i64> = 700..800;
const LASTING_CHUNK_ERRORS: [i64; 13] = [703, 704, 705, 706, 707, 708, 713, 717, 719, 721, 722, 724, 727];
const MOST_MESSAGES: usize = 8;

/// Reads `{code; message; inner_errors}`, as in a reply, a failed operation or a failed job.
pub fn from_report(report: &Node) -> Error {
    read(report, |message| message.to_str_lossy().into_owned())
}

/// The proxy's JSON spells each byte of a string as one character.
pub(crate) fn from_json(json: &[u8]) -> Option<Error> {
    let report: Node = serde_json::from_slice(json).ok()?;
    report.get("message")?;
    Some(read(&report, |message| {
        let bytes: Option<Vec<u8>> = message.chars().map(|character| character.try_into().ok()).collect();
        bytes.as_deref().unwrap_or(message).to_str_lossy().into_owned()
    }))
}

fn read(report: &Node, text: impl Fn(&[u8]) -> String) -> Error {
    let (mut codes, mut messages, mut unread) = (Vec::new(), Vec::new(), vec![report]);
    while let Some(error) = unread.pop() {
        codes.extend(error.get("code").and_then(Node::as_i64));
        let message = text(error.get("message").and_then(Node::as_bytes).unwrap_or_default());
        if !message.is_empty() && !messages.contains(&message) && messages.len() < MOST_MESSAGES {
            messages.push(message);
        }
        unread.extend(error.get("inner_errors").and_then(Node::as_list).unwrap_or_default().iter().rev());
    }
    let error = Error::new(fault(&codes), messages.join(": ")).with_codes(codes);
    if error.has_code(code::ACCESS_DENIED) {
        error.with_hint("ask the node's owner for that permission, or use the token of a user who has it")
    } else if error.has_code(code::QUOTA_EXCEEDED) {
        error.with_hint("free some of the account's quota, or write under another account")
    } else {
        error
    }
}

fn fault(codes: &[i64]) -> Fault {
    let chunks_may_return = codes.iter().any(|code| CHUNK_ERRORS.contains(code))
        && !codes.iter().any(|code| LASTING_CHUNK_ERRORS.contains(code));
    if codes.contains(&code::NO_SUCH_TRANSACTION) {
        Fault::Restart
    } else if chunks_may_return
        || codes.iter().any(|code| TRANSIENT.contains(code) || TRANSIENT_OF_TABLETS.contains(code))
    {
        Fault::Transient
    } else {
        Fault::Final
    }
}
