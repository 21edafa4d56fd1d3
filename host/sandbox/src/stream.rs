//! A decoder or an encoder inside an instance, and the instances that wait for another.
//!
//! A new instance has to fault all its memory in, which is a fifth of the time that a range of 16 MB takes.

use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::{Semaphore, SemaphorePermit};
use wasmtime::Store;
use wasmtime::component::ResourceAny;
use ytferry_model::batch::{Fault, Part, Result};

use crate::instance::{Instance, State};
use crate::runtime::codec_world::exports::ytferry::plugin::formats::Guest;

/// What the waiting instances of all codecs may hold together. Each table of a tree has codecs of its own.
static SPARE_BYTES: Semaphore = Semaphore::const_new(64 << 20);

#[derive(Clone, Default)]
pub(crate) struct Spares(Arc<Mutex<Vec<(Instance, Guest, SemaphorePermit<'static>)>>>);

impl Spares {
    pub fn take(&self) -> Option<(Instance, Guest)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).pop().map(|(instance, guest, _)| (instance, guest))
    }

    fn keep(&self, instance: Instance, guest: Guest) {
        if let Ok(room) = SPARE_BYTES.try_acquire_many(instance.memory_used().try_into().unwrap_or(u32::MAX)) {
            self.0.lock().unwrap_or_else(PoisonError::into_inner).push((instance, guest, room));
        }
    }
}

pub(crate) struct Stream {
    /// It is there until the stream is dropped.
    instance: Option<Instance>,
    guest: Guest,
    handle: ResourceAny,
    /// Where the instance goes afterwards.
    spares: Option<Spares>,
}

impl Stream {
    pub fn new(instance: Instance, guest: Guest, handle: ResourceAny, spares: Option<Spares>) -> Self {
        Self { instance: Some(instance), guest, handle, spares }
    }

    pub fn call<T, F: Into<Fault>>(
        &mut self,
        call: impl FnOnce(&Guest, &mut Store<State>, ResourceAny) -> wasmtime::Result<Result<T, F>>,
    ) -> Result<T> {
        let instance = self.instance.as_mut().expect("only dropping takes the instance");
        instance.try_call(|store| call(&self.guest, store, self.handle)).inspect_err(|_| self.spares = None)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let (Some(spares), Some(mut instance)) = (&self.spares, self.instance.take())
            && instance.call(|store| self.handle.resource_drop(store)).is_ok()
        {
            spares.keep(instance.serving("", Part::default().input), self.guest.clone());
        }
    }
}
