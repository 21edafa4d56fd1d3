//! The process's one wasmtime engine, and the generated bindings.

use std::sync::OnceLock;
use std::time::Duration;

use wasmtime::{Config, Engine};

use crate::limits::STACK_BYTES;

/// The grain of the time limit.
pub(crate) const TICK: Duration = Duration::from_millis(20);

pub(crate) fn engine() -> Result<&'static Engine, String> {
    static ENGINE: OnceLock<Result<Engine, String>> = OnceLock::new();
    ENGINE.get_or_init(|| start().map_err(|error| format!("{error:#}"))).as_ref().map_err(Clone::clone)
}

fn start() -> wasmtime::Result<Engine> {
    let mut config = Config::new();
    config.epoch_interruption(true).max_wasm_stack(STACK_BYTES).wasm_backtrace_max_frames(None);
    config.generate_address_map(false).native_unwind_info(false);
    let engine = Engine::new(&config)?;
    let ticking = engine.clone();
    std::thread::Builder::new().name("plugin clock".into()).spawn(move || {
        loop {
            std::thread::sleep(TICK);
            ticking.increment_epoch();
        }
    })?;
    Ok(engine)
}

pub(crate) mod codec_world {
    wasmtime::component::bindgen!({ path: "../../wit", world: "codec" });

    pub use ytferry::plugin::types;

    ytferry_model::bridge_wit_types!(types);
}

pub(crate) mod transform_world {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "transform",
        with: { "ytferry:plugin/types": super::codec_world::types },
    });
}
