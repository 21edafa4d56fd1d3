//! A transform that misbehaves in the way that its option `does` names. It is not embedded in the binary.
//!
//! It reads the column `n` and writes the column `text`.

use std::hint::black_box;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use ytferry_sdk::{
    Cell, Column, Description, Fault, Plan, Primitive, Result, Setup, Strings, Transform, Transformed, Transformer,
    Values, log,
};

/// Just enough of WASI to ask. The host answers before any type matters.
#[allow(unsafe_code, reason = "the generated bindings")]
mod asks {
    wit_bindgen::generate!({
        inline: "
            package test:asks;
            package wasi:filesystem@0.2.0 {
                interface preopens { resource descriptor; get-directories: func() -> list<tuple<descriptor, string>>; }
            }
            package wasi:sockets@0.2.0 {
                interface instance-network { resource network; instance-network: func() -> network; }
            }
            package wasi:cli@0.2.0 {
                interface environment { get-environment: func() -> list<tuple<string, string>>; }
            }
            world asks {
                import wasi:filesystem/preopens@0.2.0;
                import wasi:sockets/instance-network@0.2.0;
                import wasi:cli/environment@0.2.0;
            }",
        generate_all,
    });
}

pub struct Hostile;

#[cfg(feature = "component")]
ytferry_sdk::export_transforms![Hostile];

impl Transform for Hostile {
    fn describe(&self) -> Description {
        Description::new("hostile", "Misbehaves").option("does", "how")
    }

    fn open(&self, setup: &Setup) -> Result<(Plan, Box<dyn Transformer>)> {
        let does = setup.options.0.get("does").and_then(|does| does.as_str()).unwrap_or_default().to_owned();
        match does.as_str() {
            "loop_at_start" => spin(),
            "quote_secret" => return Err(Fault::options(String::from_utf8_lossy(setup.secret("key")?))),
            _ => {}
        }
        let writes = vec![("text".into(), Primitive::Utf8.into())];
        let plan = Plan { reads: vec!["n".into()], writes, ..Plan::default() };
        let declared = plan.clone();
        Ok((declared, Box::new(move |rows, columns: Vec<Column>| misbehave(&does, &plan, rows, &columns))))
    }
}

fn spin() -> ! {
    loop {
        black_box(());
    }
}

/// The frame keeps a local alive, so this is no tail call.
fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(recurse(depth + 1)) ^ depth }
}

fn texts(strings: Strings) -> Transformed {
    Transformed { columns: vec![Values::String(strings).into()], ..Transformed::default() }
}

fn misbehave(does: &str, plan: &Plan, rows: usize, columns: &[Column]) -> Result<Transformed> {
    let repeat = |text: &[u8], count| texts(std::iter::repeat_n(text, count).collect());
    let good = repeat(b"ok", rows);
    let unlucky = |cell| matches!(cell, Cell::Int64(n) if n % 100 == 13);
    match does {
        "loop" => spin(),
        "grow" => loop {
            std::mem::forget(black_box(Vec::<u8>::with_capacity(1 << 20)));
        },
        "recurse" => log!("{}", recurse(0)),
        "flood_log" => loop {
            log!("{:1000}", "chatter");
        },
        "flood_output" => return Ok(repeat(&b"x".repeat(100_000), rows)),
        "wrong_length" => return Ok(repeat(b"ok", rows + 1)),
        "wrong_offsets" => return Ok(texts(Strings { offsets: (0..=rows as u32).collect(), data: Vec::new() })),
        "wrong_row_index" => return Ok(Transformed { origins: Some((1..=rows as u32).collect()), ..good }),
        "repeat_row" => return Ok(Transformed { origins: Some(vec![0; rows]), ..good }),
        "wrong_fault_index" => return Ok(Transformed { faults: vec![Fault::data("bad").in_row(rows)], ..good }),
        "wrong_type" => return Ok(Transformed { columns: vec![Values::Int64(vec![0; rows]).into()], ..good }),
        "invalid_utf8" => return Ok(repeat(b"\xFF", rows)),
        "open_file" => drop(asks::wasi::filesystem::preopens::get_directories()),
        "open_socket" => drop(asks::wasi::sockets::instance_network::instance_network()),
        "read_undeclared" => log!("{:?}", plan.input(columns, "private")?),
        "read_environment" => {
            return Ok(repeat(format!("{:?}", asks::wasi::cli::environment::get_environment()).as_bytes(), rows));
        }
        "search_memory" => return Ok(repeat(if finds_canary() { b"found" } else { b"not found" }, rows)),
        "panic" => columns[0].iter().for_each(|cell| {
            log!("looking at {cell:?}");
            assert!(!unlucky(cell), "{cell:?} is unlucky");
        }),
        "count_batches" => {
            static BATCHES: AtomicI64 = AtomicI64::new(0);
            return Ok(repeat(BATCHES.fetch_add(1, Relaxed).to_string().as_bytes(), rows));
        }
        _ => {}
    }
    Ok(good)
}

/// Whether the guest's memory holds "canary-canary", which is spelled here so that the search does not find itself.
#[cfg(target_family = "wasm")]
#[allow(unsafe_code, reason = "it plays a guest that reads whatever it can")]
fn finds_canary() -> bool {
    let shifted = black_box(b"dbobsz.dbobsz");
    // SAFETY: WebAssembly lets a guest read all of its linear memory.
    let byte = |address: usize| unsafe { std::ptr::with_exposed_provenance::<u8>(address).read_volatile() };
    let end = (std::arch::wasm32::memory_size(0) << 16) - shifted.len();
    (1..end).any(|start| shifted.iter().zip(start..).all(|(wanted, address)| byte(address) == wanted - 1))
}

#[cfg(not(target_family = "wasm"))]
fn finds_canary() -> bool {
    unreachable!("only a component has a linear memory")
}
