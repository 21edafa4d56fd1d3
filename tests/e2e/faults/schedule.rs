//! One seed's ordeal, and the promises that are checked after it by comparing the data itself.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use ytferry_model::yson::Node;

use super::cases::{self, Case};
use super::saboteur::{Mischief, Tally};
use super::world::{Contents, MAX_STREAMS, OUTPUT, World};
use crate::support::{Outcome, wait_until};

#[derive(Debug, Clone, Copy)]
enum Ordeal {
    Transient,
    Overload(Duration),
    DeadHost,
    ExpiredTransactions,
    Signal(&'static str),
    SourceChanges,
    TwoRuns,
    /// A source sends wrong data and says that all is well.
    Damage,
    DiskFull,
    /// The run is frozen and loses its locks, and another publishes newer data before it wakes.
    Successor,
}

const ORDEALS: [Ordeal; 17] = [
    Ordeal::Transient,
    Ordeal::Signal("KILL"),
    Ordeal::Transient,
    Ordeal::ExpiredTransactions,
    Ordeal::Signal("INT"),
    Ordeal::Damage,
    Ordeal::Transient,
    Ordeal::SourceChanges,
    Ordeal::Overload(Duration::from_secs(1)),
    Ordeal::TwoRuns,
    Ordeal::Signal("TERM"),
    Ordeal::Transient,
    Ordeal::DeadHost,
    Ordeal::Successor,
    Ordeal::DiskFull,
    Ordeal::Signal("KILL"),
    Ordeal::Successor,
];

struct Schedule {
    case: Arc<dyn Case>,
    world: Arc<World>,
    rng: Rng,
    /// The run without faults that wrote `old`.
    clean: Tally,
    old: Contents,
    new: Contents,
    /// Every state that an observer saw during the run.
    seen: Arc<Mutex<Vec<Contents>>>,
}

pub fn run(seed: u64) {
    let mut cases = cases::all();
    let case: Arc<dyn Case> = cases.swap_remove(seed as usize % cases.len()).into();
    let ordeal = match seed % 100 {
        0 => Ordeal::Overload(Duration::from_secs(30)),
        _ => ORDEALS[seed as usize % ORDEALS.len()],
    };
    let _on_failure = Explain(format!("seed {seed} is {ordeal:?} in {case:?}"));

    let world = Arc::new(World::new(seed));
    let first = case.expected(&Contents::new(), &case.write_source(&world, 0));
    world.run(&case.spec(&world)).succeeds();
    let (clean, old) = (world.saboteur.replace(Mischief::default()), case.destination(&world));
    assert_same(&old, &[&first], "a run without faults");
    let new = case.expected(&old, &case.write_source(&world, 1));
    let access = protect(&world);
    Schedule { case, world: world.clone(), rng: Rng::with_seed(seed), clean, old, new, seen: Arc::default() }
        .undergo(ordeal);
    assert_eq!(access_of(&world), access, "the destination's ACL");
}

struct Explain(String);

impl Drop for Explain {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}", self.0);
        }
    }
}

/// The process may have just ended.
fn send_signal(name: &str, process: u32) {
    std::process::Command::new("kill").args(["-s", name, &process.to_string()]).output().unwrap();
}

fn protect(world: &World) -> Option<Node> {
    if world.west.exists(OUTPUT) {
        world.west.set(&format!("{OUTPUT}/@acl"), "[{action=allow; subjects=[users]; permissions=[read]}]");
    }
    access_of(world)
}

fn access_of(world: &World) -> Option<Node> {
    world.west.exists(OUTPUT).then(|| world.west.get(&format!("{OUTPUT}/@acl")))
}

/// Each part of `found` must be as in one of the `allowed` states, and none of their common parts may be missing.
#[track_caller]
fn assert_same(found: &Contents, allowed: &[&Contents], when: &str) {
    for name in found.keys().chain(allowed.iter().flat_map(|state| state.keys())) {
        let is_allowed = allowed.iter().any(|state| state.get(name) == found.get(name));
        assert!(is_allowed, "wrong data in `{name}` after {when}: {:.300}", format!("{:?}", found.get(name)));
    }
}

impl Schedule {
    fn undergo(mut self, ordeal: Ordeal) {
        let (case, world, seen) = (self.case.clone(), self.world.clone(), self.seen.clone());
        let mut mischief = Mischief {
            from_request: self.rng.u64(..self.clean.requests),
            event_follows_request: self.rng.bool(),
            observer: Some(Arc::new(move || seen.lock().unwrap().push(case.destination(&world)))),
            ..Mischief::default()
        };
        let (case, world) = (self.case.clone(), self.world.clone());
        match ordeal {
            Ordeal::Transient => {
                (mischief.transient, mischief.from_request) = (self.rng.u32(1..10), mischief.from_request / 2)
            }
            Ordeal::Overload(time) => mischief.overload = time,
            Ordeal::DeadHost => mischief.dead_host = true,
            Ordeal::ExpiredTransactions => mischief.event = Some(Box::new(move || world.abort_transactions())),
            Ordeal::Signal(signal) => return self.interrupt(mischief, signal),
            Ordeal::SourceChanges => return self.change_source(mischief),
            Ordeal::Damage => {
                mischief.damage = Some(self.case.damage(self.rng.usize(..1000)));
                return self.fail_and_recover(mischief);
            }
            Ordeal::DiskFull => return self.fail_and_recover(Mischief { disk_full: true, ..mischief }),
            Ordeal::Successor => return self.meet_successor(mischief),
            Ordeal::TwoRuns => {
                world.saboteur.replace(mischief);
                let runs = [world.run(&case.spec(&world)), world.run(&case.spec(&world))].map(|run| run.start());
                let outcomes = runs.map(|run| run.wait());
                self.end_run(&outcomes[0], &[&self.new]);
                assert!(outcomes.iter().all(|outcome| matches!(outcome.code, Some(0 | 1))));
                if outcomes.iter().all(|outcome| outcome.code != Some(0)) {
                    self.rerun(&self.new);
                }
                return assert_same(&case.destination(&self.world), &[&self.new], "two runs");
            }
        }
        let outcome = self.run(mischief);
        let faults = self.end_run(&outcome, &[&self.new]).faults;
        assert_eq!(outcome.code, Some(0), "{faults:#?}\n{}", outcome.stderr);
    }

    fn run(&self, mischief: Mischief) -> Outcome {
        self.world.saboteur.replace(mischief);
        self.world.run(&self.case.spec(&self.world)).run()
    }

    /// Readers never saw a part, and exit code 0 means that the whole result is there.
    fn end_run(&self, outcome: &Outcome, results: &[&Contents]) -> Tally {
        let tally = self.world.saboteur.replace(Mischief::default());
        let when = format!("{:#?}\n{}", tally.faults, outcome.stderr);
        let old_or_result = [&[&self.old], results].concat();
        for state in self.seen.lock().unwrap().drain(..) {
            assert_same(&state, &old_or_result, &when);
        }
        let allowed = if outcome.code == Some(0) { results } else { &old_or_result };
        assert_same(&self.case.destination(&self.world), allowed, &when);
        tally
    }

    fn rerun(&self, expected: &Contents) -> Outcome {
        let outcome = self.run(Mischief::default()).exited(0);
        assert_same(&self.case.destination(&self.world), &[expected], "the rerun");
        outcome
    }

    /// `event` gets the id of the run's process.
    fn run_with_event(&self, mut mischief: Mischief, event: impl FnOnce(u32) + Send + 'static) -> Outcome {
        let (id_sender, id) = mpsc::channel();
        mischief.event = Some(Box::new(move || event(id.recv().unwrap())));
        self.world.saboteur.replace(mischief);
        let mut running = self.world.run(&self.case.spec(&self.world)).start();
        id_sender.send(running.child().id()).unwrap();
        running.wait()
    }

    fn interrupt(self, mischief: Mischief, signal: &'static str) {
        let outcome = self.run_with_event(mischief, move |process| send_signal(signal, process));
        let stopped = self.end_run(&outcome, &[&self.new]);
        if signal != "KILL" {
            assert!(matches!(outcome.code, Some(0 | 130)), "{:?}", outcome.code);
            assert_eq!(self.world.leftovers(), [""; 0], "open after {:?}", stopped.faults);
        }

        let was_published = self.case.destination(&self.world) != self.old;
        self.rerun(&self.new);
        let repeated = self.world.saboteur.replace(Mischief::default());
        // A new version is a little larger, and each stream may have had a range in flight.
        let most = self.clean.data_writes + 2 + MAX_STREAMS;
        let writes = stopped.data_writes + repeated.data_writes;
        assert!(
            !self.case.resumes() || was_published || writes <= most,
            "{writes} writes of ranges, where {most} suffice"
        );
    }

    fn change_source(self, mut mischief: Mischief) {
        let (case, world, (sender, written)) = (self.case.clone(), self.world.clone(), mpsc::channel());
        mischief.event = Some(Box::new(move || sender.send(case.write_source(&world, 2)).unwrap()));
        let outcome = self.run(mischief);
        // A run that made fewer requests than the clean one has not met the event.
        let pending = self.world.saboteur.take_event();
        pending.into_iter().for_each(|event| event());
        let source = written.recv().unwrap();
        let newest = self.case.expected(&self.old, &source);
        self.end_run(&outcome, &[&self.new, &newest]);
        let now = self.case.destination(&self.world);
        self.rerun(&if now == newest { newest } else { self.case.expected(&now, &source) });
    }

    fn meet_successor(mut self, mut mischief: Mischief) {
        let (case, world, (sender, succeeded)) = (self.case.clone(), self.world.clone(), mpsc::channel());
        // Only what readers see after the successor's run counts.
        let (has_succeeded, observe) = (Arc::new(AtomicBool::new(false)), mischief.observer.take().unwrap());
        let is_watching = has_succeeded.clone();
        mischief.observer = Some(Arc::new(move || {
            if is_watching.load(SeqCst) {
                observe();
            }
        }));
        // The most telling moment is when the request that publishes is already on its way.
        if self.rng.u32(..4) > 0 {
            (mischief.event_awaits_publication, mischief.event_follows_request) = (true, false);
        }
        let outcome = self.run_with_event(mischief, move |process| {
            send_signal("STOP", process);
            world.abort_transactions();
            let source = case.write_source(&world, 2);
            let (before, successor) = (case.destination(&world), world.run(&case.spec(&world)).run());
            let after = case.destination(&world);
            has_succeeded.store(true, SeqCst);
            send_signal("CONT", process);
            sender.send((source, before, successor, after)).unwrap();
        });
        self.world.saboteur.replace(Mischief::default());
        assert!(matches!(outcome.code, Some(0 | 1)), "{:?}", outcome.code);
        // It fails if the run ended before the event was due.
        let Ok((source, before, successor, after)) = succeeded.recv() else { return };
        successor.exited(0);
        // Requests that the frozen run had sent may still have published its version first.
        let newest = [&before, &self.new].map(|state| self.case.expected(state, &source));
        assert_same(&after, &[&newest[0], &newest[1]], "the successor's run");
        let woken = if self.case.notices_a_successor() { &after } else { &self.new };
        let seen = std::mem::take(&mut *self.seen.lock().unwrap());
        for state in seen.iter().chain([&self.case.destination(&self.world)]) {
            assert_same(state, &[&after, woken], &outcome.stderr);
        }
    }

    fn fail_and_recover(self, mischief: Mischief) {
        let outcome = self.run(mischief);
        self.end_run(&outcome, &[&self.new]);
        assert!(matches!(outcome.code, Some(0 | 1)), "{:?}", outcome.code);
        wait_until("the failed run's transactions are gone", || self.world.leftovers().is_empty());
        self.rerun(&self.new);
    }
}
