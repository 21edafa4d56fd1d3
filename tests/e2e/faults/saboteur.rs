//! Decides, from a seed, what goes wrong at which request.

use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::message::Message;
use super::proxy::{Fault, Saboteur, Service};

/// What the proxies do during one run.
#[derive(Default)]
pub struct Mischief {
    /// The number of the request from which on the rest applies.
    pub from_request: u64,
    /// How many transient faults to scatter.
    pub transient: u32,
    /// For how long to refuse every request.
    pub overload: Duration,
    pub dead_host: bool,
    /// No write of data succeeds.
    pub disk_full: bool,
    /// Done once, to the first request that reads data.
    pub damage: Option<Fault>,
    /// Runs while that request waits, before it is applied or after.
    pub event: Option<Box<dyn FnOnce() + Send>>,
    pub event_follows_request: bool,
    /// The event lets requests pass until one that could publish something.
    pub event_awaits_publication: bool,
    /// Runs now and then while a request waits, and after each write of a manifest.
    pub observer: Option<Arc<dyn Fn() + Send + Sync>>,
}

/// What the proxies saw of one run.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    pub requests: u64,
    /// Writes of a range that the server accepted.
    pub data_writes: u64,
    pub faults: Vec<String>,
}

pub struct Seeded(Mutex<State>);

struct State {
    rng: Rng,
    mischief: Mischief,
    tally: Tally,
    overloaded_since: Option<Instant>,
    store_has_answered: bool,
}

fn reads_data(request: &Message) -> bool {
    let line = request.first_line();
    line.starts_with("GET") && ["/read_table", "/read_file", "/part-"].iter().any(|name| line.contains(name))
}

fn writes_data(request: &Message) -> bool {
    let line = request.first_line();
    line.starts_with("PUT")
        && ["/write_table", "/write_file", "/insert_rows", "/part-"].iter().any(|name| line.contains(name))
}

fn publishes(request: &Message) -> bool {
    let line = request.first_line();
    line.contains("/commit_transaction") || line.starts_with("PUT") && line.contains("manifest.json")
}

impl Seeded {
    pub fn new(seed: u64) -> Self {
        let (mischief, tally) = Default::default();
        Self(Mutex::new(State {
            rng: Rng::with_seed(seed),
            mischief,
            tally,
            overloaded_since: None,
            store_has_answered: false,
        }))
    }

    /// Begins a new run, and gives the tally of the last one.
    pub fn replace(&self, mischief: Mischief) -> Tally {
        let state = &mut *self.0.lock().unwrap();
        (state.mischief, state.overloaded_since, state.store_has_answered) = (mischief, None, false);
        std::mem::take(&mut state.tally)
    }

    pub fn take_event(&self) -> Option<Box<dyn FnOnce() + Send>> {
        self.0.lock().unwrap().mischief.event.take()
    }

    fn run_due_event(&self, request: &Message, follows_request: bool) {
        let mut state = self.0.lock().unwrap();
        let is_due = state.tally.requests > state.mischief.from_request
            && state.mischief.event_follows_request == follows_request
            && (!state.mischief.event_awaits_publication || publishes(request));
        let Some(event) = state.mischief.event.take_if(|_| is_due) else { return };
        state.tally.faults.push(format!("the event at {}", request.first_line()));
        drop(state);
        event();
    }
}

impl State {
    fn choose(&mut self, service: Service, request: &Message) -> Option<Fault> {
        // An address that has never answered is taken for a wrong one, and is not retried.
        let is_first_contact =
            request.first_line().starts_with("GET /api ") || service == Service::Store && !self.store_has_answered;
        if let Some(damage) = self
            .mischief
            .damage
            .take_if(|damage| reads_data(request) && (*damage == Fault::SilentlyEmpty) == (service == Service::Cluster))
        {
            return Some(damage);
        }
        if self.tally.requests <= self.mischief.from_request || is_first_contact {
            return None;
        }
        if self.mischief.disk_full && writes_data(request) {
            return Some(Fault::DiskFull);
        }
        let refusals = [
            Fault::Status(429),
            Fault::Status(503),
            if service == Service::Store { Fault::Status(500) } else { Fault::QueueFull },
        ];
        if self.overloaded_since.get_or_insert_with(Instant::now).elapsed() < self.mischief.overload {
            return self.rng.choice(refusals);
        }
        // Data requests are few among the light ones, and the most telling.
        let odds = if reads_data(request) || writes_data(request) { 2 } else { 6 };
        if self.mischief.transient == 0 || self.rng.u32(..odds) != 0 {
            return None;
        }
        self.mischief.transient -= 1;
        let at = self.rng.usize(..1000);
        let mut faults = vec![Fault::CutRequest(at), Fault::CutReply(at), Fault::CutReply(0), refusals[at % 3]];
        faults.extend(self.rng.choice([Fault::StallReply(at), Fault::DelayRequest]).filter(|_| self.rng.bool()));
        let line = request.first_line();
        match service {
            Service::Cluster if reads_data(request) => faults.extend([Fault::ErrorInTrailers; 3]),
            Service::Store if line.contains("list-type=2") => faults.extend([Fault::OneKeyPage; 3]),
            Service::Store if line.starts_with("POST") && line.contains("uploadId") => {
                faults.extend([Fault::ErrorInSuccess; 3])
            }
            Service::Store if request.header("if-match").or(request.header("if-none-match")).is_some() => {
                faults.push(Fault::Conflict)
            }
            _ => {}
        }
        self.rng.choice(faults)
    }
}

impl Saboteur for Seeded {
    fn before(&self, service: Service, request: &Message) -> Option<Fault> {
        let mut state = self.0.lock().unwrap();
        state.tally.requests += 1;
        let fault = state.choose(service, request);
        state.tally.faults.extend(fault.map(|fault| format!("{fault:?} at {}", request.first_line())));
        let observer = state.mischief.observer.clone().filter(|_| state.rng.u32(..12) == 0);
        drop(state);
        observer.iter().for_each(|observe| observe());
        self.run_due_event(request, false);
        fault
    }

    fn after(&self, service: Service, request: &Message, reply: &Message) {
        let mut state = self.0.lock().unwrap();
        state.tally.data_writes += u64::from(writes_data(request) && reply.is_success());
        state.store_has_answered |= service == Service::Store;
        let observer = state.mischief.observer.clone().filter(|_| publishes(request) && service == Service::Store);
        drop(state);
        observer.iter().for_each(|observe| observe());
        self.run_due_event(request, true);
    }

    fn hosts(&self, own: SocketAddr) -> Vec<String> {
        // No test binds this loopback address, so the port stays closed once it is released.
        let closed = || TcpListener::bind("127.0.0.2:0").and_then(|listener| listener.local_addr()).ok();
        let dead = self.0.lock().unwrap().mischief.dead_host.then(closed).flatten();
        dead.iter().chain([&own]).map(ToString::to_string).collect()
    }
}
