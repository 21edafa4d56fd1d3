//! Every operation under seeded faults. `YTFERRY_FAULT_SEEDS=100..5100` runs other schedules than the usual 100.
//!
//! A seed fixes the operation, the ordeal and the dice. Which request meets which throw also depends on timing.

mod cases;
mod full_disk;
mod message;
mod overtaking;
mod proxy;
mod read;
mod saboteur;
mod schedule;
mod secrets;
mod world;

use std::sync::Mutex;

/// Schedules spend most of their time waiting for timeouts, and the more so the faster the build is.
const AT_ONCE: usize = if cfg!(debug_assertions) { 8 } else { 32 };

#[test]
fn no_row_is_lost_or_wrong() {
    let wanted = std::env::var("YTFERRY_FAULT_SEEDS").unwrap_or_else(|_| "0..100".to_owned());
    let (first, end) = wanted.split_once("..").expect("YTFERRY_FAULT_SEEDS is FIRST..END");
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    assert!(!seeds.is_empty());

    let (waiting, failed) = (Mutex::new(seeds), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    let schedule =
                        std::thread::Builder::new().name(format!("seed {seed}")).spawn(move || schedule::run(seed));
                    if schedule.unwrap().join().is_err() {
                        failed.lock().unwrap().push(seed);
                    }
                }
            });
        }
    });
    assert_eq!(failed.into_inner().unwrap(), [0; 0], "these seeds failed");
}
