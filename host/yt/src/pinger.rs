//! Keeps transactions alive from a thread, a runtime and a connection that moving data cannot starve.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use ytferry_engine::{Result, lock};
use ytferry_model::map;

use crate::command::MutationId;
use crate::connection::Connection;
use crate::{Command, Options, batch, code};

/// Several rounds in a row can fail before a transaction expires.
const ROUNDS_PER_TIMEOUT: u32 = 6;

#[derive(Default)]
pub(crate) struct Pinger(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    transactions: HashSet<String>,
    running: bool,
}

impl Pinger {
    pub fn keep(&self, id: &str, options: &Options) -> Result<()> {
        let mut state = lock(&self.0);
        if !state.running {
            let pause = options.transaction_timeout / ROUNDS_PER_TIMEOUT;
            let connection = Connection::new(Options { idle_timeout: pause * 2, ..options.clone() })?;
            let shared = Arc::downgrade(&self.0);
            std::thread::Builder::new().name("pinger".into()).spawn(move || {
                match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                    Ok(runtime) => runtime.block_on(ping_while_in_use(&connection, &shared, pause)),
                    Err(error) => tracing::warn!("transactions cannot be kept alive: {error}"),
                }
            })?;
            state.running = true;
        }
        state.transactions.insert(id.to_owned());
        Ok(())
    }

    pub fn release(&self, id: &str) {
        lock(&self.0).transactions.remove(id);
    }
}

async fn ping_while_in_use(connection: &Connection, state: &Weak<Mutex<State>>, pause: Duration) {
    loop {
        tokio::time::sleep(pause).await;
        let Some(state) = state.upgrade() else { return };
        let ids: Vec<_> = lock(&state).transactions.iter().cloned().collect();
        futures::future::join_all(ids.chunks(batch::MOST_PARTS).map(|ids| ping(connection, &state, ids))).await;
    }
}

async fn ping(connection: &Connection, state: &Mutex<State>, ids: &[String]) {
    let pings = ids.iter().map(|id| Command::mutation("ping_transaction", map! { "transaction_id" => id.as_str() }));
    let answers = batch::send(connection, pings.collect(), &MutationId::random(), 0).await;
    for (id, answer) in ids.iter().zip(answers.unwrap_or_else(|error| vec![Err(error)])) {
        let Err(error) = answer else { continue };
        tracing::debug!("cannot ping transaction {id} on {}: {error}", connection.options.name);
        if error.has_code(code::NO_SUCH_TRANSACTION) {
            lock(state).transactions.remove(id);
        }
    }
}
