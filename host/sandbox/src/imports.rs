//! Everything that a guest can call.
//!
//! Besides the contract's own imports there is just enough of WASI for a language runtime to start and to print.
//! Any other WASI function stops the guest, so nothing is granted by oversight.

use std::time::{Instant, SystemTime};

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, Linker, Resource, ResourceType, Val};
use wasmtime::{StoreContextMut, bail};

use crate::instance::State;
use crate::limits::Exceeded;
use crate::plugin::{CONTRACT, CONTRACT_VERSION};

/// The most that a guest may print, or draw at random, in one call to the host.
const CHUNK_BYTES: u64 = 1 << 16;

/// Stands for every WASI resource. The only ones handed out are the standard streams and their pollables.
struct Handle;

type Context<'a> = StoreContextMut<'a, State>;

pub(crate) fn linker(component: &Component) -> wasmtime::Result<Linker<State>> {
    let engine = component.engine();
    let mut linker = Linker::new(engine);
    let mut log = linker.instance(&format!("{CONTRACT}/log@{CONTRACT_VERSION}"))?;
    log.func_wrap("write", |mut store: Context, (line,): (String,)| store.data_mut().log(&line))?;
    let mut input = linker.instance(&format!("{CONTRACT}/input@{CONTRACT_VERSION}"))?;
    input.func_wrap("size", |store: Context, ()| Ok((store.data().input.size(),)))?;
    input.func_wrap("is-complete", |store: Context, ()| Ok((store.data().input.is_complete(),)))?;
    input.func_wrap("read", |store: Context, (offset, length): (u64, u32)| {
        let state = store.data();
        let length = state.input.size().saturating_sub(offset).min(length.into());
        if length > state.memory_limit().0 {
            return Err(Exceeded::Memory(state.memory_limit()).into());
        }
        Ok((if length == 0 { Vec::new() } else { state.input.read(offset, length as usize)? },))
    })?;

    for (import, item) in component.component_type().imports(engine) {
        let (ComponentItem::ComponentInstance(exports), true) = (item.ty, import.starts_with("wasi:")) else {
            continue;
        };
        let interface = import.split('@').next().unwrap_or(import);
        let mut instance = linker.instance(import)?;
        for (name, item) in exports.exports(engine) {
            match item.ty {
                ComponentItem::Resource(_) => instance.resource(name, ResourceType::host::<Handle>(), |_, _| Ok(()))?,
                ComponentItem::ComponentFunc(_) => {
                    let (interface, function) = (interface.to_owned(), name.to_owned());
                    instance.func_new(name, move |store, _, arguments, results| {
                        // The results are checked against the import's type when they are written to the guest.
                        if let (Some(answer), [result]) = (wasi(store, &interface, &function, arguments)?, results) {
                            *result = answer;
                        }
                        Ok(())
                    })?;
                }
                _ => {}
            }
        }
    }
    Ok(linker)
}

fn wasi(mut store: Context, interface: &str, function: &str, arguments: &[Val]) -> wasmtime::Result<Option<Val>> {
    // A borrowed handle has to be given back before the call returns.
    for argument in arguments {
        if let Val::Resource(handle) = argument {
            handle.resource_drop(&mut store)?;
        }
    }
    let method = function.rsplit('.').next().unwrap_or(function);
    let done = Val::Result(Ok(None));
    Ok(Some(match (&interface["wasi:".len()..], method, arguments) {
        ("cli/environment", "get-environment" | "get-arguments", _) => Val::List(Vec::new()),
        ("cli/environment", "initial-cwd", _) => Val::Option(None),
        ("cli/terminal-stdin" | "cli/terminal-stdout" | "cli/terminal-stderr", ..) => Val::Option(None),
        ("cli/stdin" | "cli/stdout" | "cli/stderr", ..) | ("io/streams", "subscribe", _) => {
            Val::Resource(Resource::<Handle>::new_own(0).try_into_resource_any(&mut store)?)
        }
        ("cli/exit", ..) => bail!("it asked to exit"),
        ("io/streams", "check-write", _) => Val::Result(Ok(Some(Box::new(Val::U64(CHUNK_BYTES))))),
        ("io/streams", "flush" | "blocking-flush", _) => done,
        ("io/streams", "write" | "blocking-write-and-flush", [_, Val::List(bytes)]) => {
            let bytes = bytes.iter().filter_map(|byte| if let Val::U8(byte) = byte { Some(*byte) } else { None });
            store.data_mut().log(&String::from_utf8_lossy(&bytes.collect::<Vec<_>>()))?;
            done
        }
        ("io/poll", "block", _) => return Ok(None),
        ("io/poll", "ready", _) => Val::Bool(true),
        ("clocks/monotonic-clock", "now", _) => {
            static START: std::sync::LazyLock<Instant> = std::sync::LazyLock::new(Instant::now);
            Val::U64(START.elapsed().as_nanos() as u64)
        }
        ("clocks/wall-clock", "now", _) => {
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            let (seconds, nanoseconds) = (Val::U64(now.as_secs()), Val::U32(now.subsec_nanos()));
            Val::Record(vec![("seconds".into(), seconds), ("nanoseconds".into(), nanoseconds)])
        }
        ("random/random" | "random/insecure", _, []) => Val::U64(getrandom::u64()?),
        ("random/random" | "random/insecure", _, [Val::U64(length @ ..=CHUNK_BYTES)]) => {
            let mut bytes = vec![0; *length as usize];
            getrandom::fill(&mut bytes)?;
            Val::List(bytes.into_iter().map(Val::U8).collect())
        }
        ("random/insecure-seed", ..) => Val::Tuple(vec![Val::U64(getrandom::u64()?), Val::U64(getrandom::u64()?)]),
        _ => return Err(Exceeded::Access(crate::instance::printable(&format!("{interface}.{method}"))).into()),
    }))
}
