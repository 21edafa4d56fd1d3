//! One running guest: its limits are enforced here, and its traps become faults.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytesize::ByteSize;
use wasmtime::{ResourceLimiter, Store, Trap, UpdateDeadline};
use ytferry_model::batch::{Fault, FaultKind, Input};

use crate::limits::{Exceeded, STACK_BYTES};
use crate::runtime::TICK;
use crate::{Plugin, Policy};

/// How the SDK's panic hook starts its line.
const PANIC_PREFIX: &str = "panicked at ";

/// Handles live in the host's memory, outside the guest's limit.
const MAX_HANDLES: usize = 10_000;

pub(crate) struct State {
    plugin: String,
    policy: Policy,
    pub input: Arc<dyn Input>,
    memory_used: u64,
    peak_memory: Arc<AtomicU64>,
    ticks_used: u32,
    log_used: u64,
    panic: Option<String>,
}

impl State {
    pub fn log(&mut self, text: &str) -> wasmtime::Result<()> {
        self.log_used += text.len() as u64 + 1;
        if self.log_used > self.policy.limits.log.0 {
            return Err(Exceeded::Log(self.policy.limits.log).into());
        }
        for line in text.lines().filter(|line| !line.is_empty() && !self.policy.confidential) {
            if line.starts_with(PANIC_PREFIX) {
                self.panic = Some(printable(line));
            } else {
                tracing::info!("{}: {}", self.plugin, printable(line));
            }
        }
        Ok(())
    }

    pub fn memory_limit(&self) -> ByteSize {
        self.policy.limits.memory
    }

    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.memory_used = self.memory_used.saturating_add(bytes as u64);
        if self.memory_used > self.memory_limit().0 {
            return Err(Exceeded::Memory(self.memory_limit()).into());
        }
        self.peak_memory.fetch_max(self.memory_used, Relaxed);
        Ok(true)
    }
}

impl ResourceLimiter for State {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired - current)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow((desired - current).saturating_mul(size_of::<usize>()))
    }

    // Each memory reserves gigabytes of address space, however little of it is used.
    fn memories(&self) -> usize {
        16
    }
}

/// Keeps a guest's text from steering the user's terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

pub(crate) struct Instance(Store<State>);

impl Instance {
    pub fn new(plugin: &Plugin, name: &str, policy: Policy, input: Arc<dyn Input>) -> Self {
        // Built-in plugins keep cells out of their messages; nothing holds others to that.
        let policy = Policy { confidential: policy.confidential && !plugin.is_built_in(), ..policy };
        let plugin_name = name.to_owned();
        let state = State {
            plugin: plugin_name,
            policy,
            input,
            memory_used: 0,
            peak_memory: plugin.peak_memory.clone(),
            ticks_used: 0,
            log_used: 0,
            panic: None,
        };
        let mut store = Store::new(plugin.engine(), state);
        store.limiter(|state| state);
        store.set_hostcall_fuel(usize::try_from(policy.limits.output.0).unwrap_or(usize::MAX));
        store.set_max_component_handles(MAX_HANDLES);
        // Counting the ticks that find the guest running leaves out waits for input, and a suspended machine.
        store.epoch_deadline_callback(|mut store| {
            let state = store.data_mut();
            state.ticks_used += 1;
            if TICK * state.ticks_used > state.policy.limits.time + TICK {
                return Err(Exceeded::Time(state.policy.limits.time).into());
            }
            Ok(UpdateDeadline::Continue(1))
        });
        Self(store)
    }

    /// The same instance, for another stream.
    pub fn serving(mut self, name: &str, input: Arc<dyn Input>) -> Self {
        let state = self.0.data_mut();
        (state.plugin, state.input) = (name.to_owned(), input);
        self
    }

    pub fn memory_used(&self) -> u64 {
        self.0.data().memory_used
    }

    /// Makes one call under the limits. After an error the instance is of no further use.
    pub fn call<T>(&mut self, call: impl FnOnce(&mut Store<State>) -> wasmtime::Result<T>) -> Result<T, Fault> {
        let state = self.0.data_mut();
        (state.ticks_used, state.log_used, state.panic) = (0, 0, None);
        self.0.set_epoch_deadline(1);
        call(&mut self.0).map_err(|error| self.explain(error))
    }

    /// As [`call`](Self::call), for a function that may return a fault of its own.
    pub fn try_call<T, F: Into<Fault>>(
        &mut self,
        call: impl FnOnce(&mut Store<State>) -> wasmtime::Result<Result<T, F>>,
    ) -> Result<T, Fault> {
        self.call(call)?.map_err(|fault| {
            let mut fault = fault.into();
            tidy(&mut fault);
            fault
        })
    }

    fn explain(&mut self, error: wasmtime::Error) -> Fault {
        let state = self.0.data_mut();
        if let Some(exceeded) = error.downcast_ref::<Exceeded>() {
            return Fault::new(FaultKind::Violation, exceeded.to_string());
        }
        if let Some(unreadable) = error.downcast_ref::<Fault>() {
            return unreadable.clone();
        }
        let cause = error.root_cause().to_string();
        let crash = match (error.downcast_ref::<Trap>(), state.panic.take()) {
            (Some(Trap::StackOverflow), _) => format!("it passed the stack limit of {}", ByteSize(STACK_BYTES as u64)),
            (Some(_), Some(panic)) => format!("it {panic}"),
            // A Rust guest keeps a second stack at the bottom of its memory, and overflows it by running off the end.
            (Some(Trap::MemoryOutOfBounds), None) => "it passed its stack limit or reached outside its memory".into(),
            (Some(_), None) => format!("it crashed ({cause})"),
            // wasmtime gives the exhaustion of this fuel no public type.
            (None, _) if cause.contains("fuel") => {
                return Fault::new(FaultKind::Violation, Exceeded::Output(state.policy.limits.output).to_string());
            }
            (None, _) => return broken_contract(cause),
        };
        Fault::new(FaultKind::Crash, crash)
    }
}

pub(crate) fn broken_contract(reason: impl std::fmt::Display) -> Fault {
    Fault::new(FaultKind::Violation, printable(&format!("it broke the plugin contract: {reason}")))
}

/// Makes a guest's fault fit to show.
pub(crate) fn tidy(fault: &mut Fault) {
    const MAX_BYTES: usize = 2000;
    let details = &mut **fault;
    let optional = [&mut details.column, &mut details.value, &mut details.place];
    for text in optional.into_iter().flatten().chain([&mut details.message]) {
        *text = printable(&text[..text.floor_char_boundary(MAX_BYTES)]);
    }
}
