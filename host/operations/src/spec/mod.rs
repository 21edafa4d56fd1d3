//! A spec goes from text to a map, and from there to typed and checked values. None of that touches a cluster.

mod endpoints;
mod overrides;
mod settings;
mod text;
mod values;

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use ytferry_engine::{Context, Error, Fault, Result};
use ytferry_model::yson::{Map, ShapeError, field_names, from_node};

pub use overrides::Override;
pub use settings::Settings;
pub use text::{parse_text, read_text};
pub use values::{OneOrMany, Patterns, Period, Size};

use crate::Operation;
use crate::executor::{ExecutorSpec, SCHEDULING_KEYS};

pub struct Spec {
    /// As messages name it.
    pub origin: String,
    /// What local paths in it are relative to.
    pub directory: PathBuf,
    pub settings: Settings,
    pub operation: Operation,
    endpoints: Vec<endpoints::Endpoint>,
}

impl Spec {
    pub fn new(mut keys: Map, origin: String, directory: PathBuf) -> Result<Self> {
        let mut read = || {
            let name = keys.remove("type").ok_or_else(|| {
                Error::spec("the spec has no `type`")
                    .with_hint("add `type = remote_copy;`, say, or pass --type remote_copy")
            })?;
            let endpoints = endpoints::expand(&mut keys, &directory)?;
            let mut keys = Keys { rest: std::mem::take(&mut keys), known: vec!["type", "endpoints_file"], shared: &[] };
            let mut settings: Settings = keys.take()?;
            if let ExecutorSpec::Cluster(executor) = &mut settings.executor {
                executor.operation_spec.extend(keys.share(SCHEDULING_KEYS));
            }
            Ok((settings, Operation::new(from_node(&name).map_err(|error| error.inside("type"))?, keys)?, endpoints))
        };
        let (settings, operation, endpoints) =
            read().map_err(|error: Error| error.with_fault(Fault::Spec)).context(&origin)?;
        Ok(Self { origin, directory, settings, operation, endpoints })
    }
}

/// The top-level keys of a spec, which several structs share out among themselves.
///
/// serde's `flatten` would do that too, but it cannot refuse unknown keys.
pub struct Keys {
    rest: Map,
    known: Vec<&'static str>,
    shared: &'static [&'static str],
}

impl Keys {
    /// Reads the keys that are fields of `T`.
    pub fn take<T: DeserializeOwned>(&mut self) -> Result<T> {
        Ok(from_node(&self.take_named(field_names::<T>()).into())?)
    }

    /// Removes the keys in `names`, unread.
    pub fn take_named(&mut self, names: &[&'static str]) -> Map {
        self.known.extend(names);
        names.iter().filter_map(|name| Some((*name, self.rest.remove(name)?))).collect()
    }

    /// Copies the keys in `names`. A struct may still take them, and none has to.
    fn share(&mut self, names: &'static [&'static str]) -> Map {
        self.shared = names;
        names.iter().filter_map(|name| Some((*name, self.rest.get(name)?.clone()))).collect()
    }

    /// Reads the last struct. Unknown keys are refused first, since a misspelt key would look like a missing one.
    pub fn finish<T: DeserializeOwned>(mut self) -> Result<T> {
        let fields = self.take_named(field_names::<T>());
        self.take_named(self.shared);
        match self.rest.keys().next() {
            Some(unknown) => Err(ShapeError::unknown("key", &unknown.to_string(), &self.known).into()),
            None => Ok(from_node(&fields.into())?),
        }
    }
}
