use http::Method;
use ytferry_model::yson::{Map, Node};

/// One call of the API, for [`Client::call`](crate::Client::call).
#[derive(Debug, Clone)]
pub struct Command {
    pub(crate) name: &'static str,
    pub(crate) method: Method,
    pub(crate) parameters: Map,
    pub(crate) input: Option<Node>,
}

impl Command {
    /// A command that changes nothing.
    pub fn query(name: &'static str, parameters: Map) -> Self {
        Self { name, method: Method::GET, parameters, input: None }
    }

    /// A change that the cluster applies once for each mutation id.
    pub fn mutation(name: &'static str, parameters: Map) -> Self {
        Self { method: Method::POST, ..Self::query(name, parameters) }
    }

    /// A mutation that takes a value.
    pub fn with_input(name: &'static str, parameters: Map, input: Node) -> Self {
        Self { input: Some(input), ..Self::upload(name, parameters) }
    }

    /// A command whose input is a stream.
    pub(crate) fn upload(name: &'static str, parameters: Map) -> Self {
        Self { method: Method::PUT, ..Self::query(name, parameters) }
    }

    /// Marks attempt number `attempt` of a mutation, so that the cluster replays its answer to an earlier one.
    pub(crate) fn replayable(mut self, id: &MutationId, attempt: u32) -> Self {
        if self.method != Method::GET {
            self.parameters.insert("mutation_id", id.0.as_str());
            self.parameters.insert("retry", attempt > 0);
        }
        self
    }

    /// The command and its node, as messages name them.
    pub(crate) fn title(&self) -> String {
        let path = ["path", "destination_path", "link_path"].iter().find_map(|key| self.parameters.get(key)?.as_str());
        path.map_or_else(|| self.name.to_owned(), |path| format!("{} {path}", self.name))
    }
}

pub(crate) struct MutationId(String);

impl MutationId {
    pub(crate) fn random() -> Self {
        // Ids must differ between processes too, which a generator seeded from the clock does not promise.
        let group = || getrandom::u32().unwrap_or_else(|_| fastrand::u32(..));
        Self(format!("{:x}-{:x}-{:x}-{:x}", group(), group(), group(), group()))
    }
}
