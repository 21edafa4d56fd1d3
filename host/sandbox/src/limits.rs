//! What a plugin may use.

use std::time::Duration;

use bytesize::ByteSize;

/// The stack of one call. It fits well inside the 2 MiB of a Rust thread.
pub(crate) const STACK_BYTES: usize = 1 << 20;

/// The limits of one instance; a plugin has an instance for each stream of rows. Compiling is outside them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// All its memories and tables together. The host's copy of a batch is not counted.
    pub memory: ByteSize,
    /// For one call, such as one batch or the start-up. Waiting for input is not counted.
    pub time: Duration,
    /// What one call may return.
    pub output: ByteSize,
    /// What one call may log.
    pub log: ByteSize,
}

impl Limits {
    pub const TRANSFORM: Self = Self {
        memory: ByteSize::mib(256),
        time: Duration::from_secs(10),
        output: ByteSize::mib(128),
        log: ByteSize::kib(64),
    };

    /// Room for a few copies of the largest row.
    pub const CODEC: Self =
        Self { memory: ByteSize::gib(1), time: Duration::from_secs(30), output: ByteSize::mib(512), ..Self::TRANSFORM };
}

/// The limit that stopped a guest.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Exceeded {
    #[error("it passed its memory limit of {0} (`limits = {{memory = ..}}` sets it)")]
    Memory(ByteSize),
    #[error("it passed its time limit of {0:?} for one call (`limits = {{time = ..}}` sets it)")]
    Time(Duration),
    #[error("it passed its output limit of {0} for one batch (`limits = {{output = ..}}` sets it)")]
    Output(ByteSize),
    #[error("it passed its log limit of {0} for one batch (`limits = {{log = ..}}` sets it)")]
    Log(ByteSize),
    #[error("it called {0}, but plugins have no access to files, the network, timers or the environment")]
    Access(String),
}

/// How a plugin is to be run.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub limits: Limits,
    /// The run has secrets, so the log and the panic messages of a user's plugin, which may quote cells, are withheld.
    pub confidential: bool,
}

impl From<Limits> for Policy {
    fn from(limits: Limits) -> Self {
        Self { limits, confidential: false }
    }
}
