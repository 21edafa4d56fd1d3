//! Moving ranges in other processes.
//!
//! With an [`Executor`] in the [`Run`](crate::Run), a transfer still lists, checks and publishes the ranges, but each
//! is moved by a job. The job rebuilds the two ends from their [`Recipe`]s. Those hold no secrets and no files, only
//! references into the [`Kit`] that every job gets when it starts.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use ytferry_model::yson::{self, Node};

use crate::{Context, Error, Payload, Report, Result, Sink, Source, lock};

/// How a job makes a source or a sink that serves one range.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Recipe {
    /// Chooses the code that reads `fields`.
    pub kind: String,
    /// The range's number in what is rebuilt, which may be only a part of the original.
    pub index: u64,
    fields: Node,
}

impl Recipe {
    pub fn new(kind: &str, index: u64, fields: &impl Serialize) -> Result<Self> {
        Ok(Self { kind: kind.to_owned(), index, fields: yson::to_node(fields)? })
    }

    pub fn fields<T: DeserializeOwned>(&self) -> Result<T> {
        yson::from_node(&self.fields).with_context(|| format!("the recipe of a {}", self.kind))
    }
}

/// The refusal of something that has no recipe.
pub fn out_of_reach(what: impl fmt::Display) -> Error {
    Error::spec(format!("jobs on the cluster cannot reach {what}"))
        .with_hint("remove `executor` to run on this machine")
}

/// The part of a [`Sink`] that runs in a job.
#[async_trait]
pub trait RangeWriter: Send + Sync {
    /// See [`Sink::stream_memory`].
    fn stream_memory(&self) -> u64;

    /// As [`Sink::write`], but the range is always durable afterwards. Jobs restart and can run twice at once, so a
    /// range that is already stored is no error, and a write that comes after publication must change nothing.
    async fn write(&self, index: u64, payload: Payload) -> Result<()>;
}

/// Told how many estimated bytes of a range are done.
pub type Watcher = Box<dyn Fn(u64) + Send + Sync>;

#[async_trait]
pub trait Executor: fmt::Debug + Send + Sync {
    fn kit(&self) -> &Kit;

    /// How many ranges keep all jobs busy.
    fn capacity(&self) -> usize;

    /// Has a job move one range, with retries, and gives that range's figures. Dropping the future calls it off.
    async fn move_range(&self, source: &dyn Source, sink: &dyn Sink, index: u64, watcher: Watcher) -> Result<Report>;
}

/// Stands for a secret in a recipe.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Secret(usize);

/// What a kit holds. It only grows.
#[derive(Clone, Default)]
pub struct Contents {
    pub secrets: Vec<Vec<u8>>,
    /// By their names in a job's working directory.
    pub files: BTreeMap<String, Bytes>,
}

impl Contents {
    /// Jobs that were started with a lower edition lack something.
    pub fn edition(&self) -> usize {
        self.secrets.len() + self.files.len()
    }
}

type Made = Arc<OnceCell<Arc<dyn Any + Send + Sync>>>;

/// Filled by the launcher while it writes recipes, and read by a job while it follows them.
#[derive(Default)]
pub struct Kit {
    jobs_run_here: bool,
    contents: Mutex<Contents>,
    allowances: Mutex<BTreeMap<&'static str, Allowance>>,
    made: Mutex<HashMap<Vec<u8>, Made>>,
}

struct Allowance {
    left: u64,
    overflow: Error,
}

impl Kit {
    /// `jobs_run_here` is for a cluster on this machine.
    pub fn empty(jobs_run_here: bool) -> Self {
        Self { jobs_run_here, ..Self::default() }
    }

    pub fn with_secrets(secrets: Vec<Vec<u8>>) -> Self {
        Self { contents: Contents { secrets, ..Contents::default() }.into(), ..Self::default() }
    }

    pub fn contents(&self) -> Contents {
        lock(&self.contents).clone()
    }

    pub fn edition(&self) -> usize {
        lock(&self.contents).edition()
    }

    /// Refuses a server that listens only on this machine, unless the jobs run here too.
    pub fn check_server(&self, name: impl fmt::Display, is_loopback: bool) -> Result<()> {
        if is_loopback && !self.jobs_run_here {
            return Err(out_of_reach(format_args!("{name}, which is on this machine")));
        }
        Ok(())
    }

    pub fn pack_secret(&self, secret: impl AsRef<[u8]>) -> Secret {
        let secrets = &mut lock(&self.contents).secrets;
        Secret(secrets.iter().position(|known| known == secret.as_ref()).unwrap_or_else(|| {
            secrets.push(secret.as_ref().to_vec());
            secrets.len() - 1
        }))
    }

    pub fn reveal(&self, secret: Secret) -> Result<Vec<u8>> {
        lock(&self.contents).secrets.get(secret.0).cloned().ok_or_else(|| Error::failed("the job lacks a secret"))
    }

    pub fn reveal_text(&self, secret: Secret) -> Result<String> {
        String::from_utf8(self.reveal(secret)?).map_err(|_| Error::failed("a secret is not UTF-8"))
    }

    /// Gives the file's path in a job. `content` is asked for only the first time that `name` is packed.
    pub fn pack_file(&self, name: &str, content: impl FnOnce() -> Result<Bytes>) -> Result<String> {
        let files = &mut lock(&self.contents).files;
        if !files.contains_key(name) {
            files.insert(name.to_owned(), content()?);
        }
        Ok(format!("./{name}"))
    }

    /// Packs a file of this machine that is no secret, such as a bundle of certificates.
    pub fn pack_local_file(&self, path: &std::path::Path) -> Result<String> {
        use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
        let name = format!("file-{:016x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(path));
        self.pack_file(&name, || Ok(std::fs::read(path).context(path.display())?.into()))
    }

    /// Limits one of the report's `counts` over all jobs together. Only the first call for a name has an effect.
    pub fn allow(&self, count: &'static str, most: u64, overflow: Error) {
        lock(&self.allowances).entry(count).or_insert(Allowance { left: most, overflow });
    }

    pub(crate) fn charge(&self, figures: &Report) -> Result<()> {
        for (count, allowance) in lock(&self.allowances).iter_mut() {
            let used = figures.counts.get(*count).copied().unwrap_or(0);
            allowance.left = allowance.left.checked_sub(used).ok_or_else(|| allowance.overflow.clone())?;
        }
        Ok(())
    }

    /// Runs `make` once for each `key`, so that the ranges of a job share connections and compiled plugins.
    pub fn once<'a, T: Clone + Send + Sync + 'static>(
        &'a self,
        key: &'a (impl Serialize + Sync),
        make: impl Future<Output = Result<T>> + Send + 'a,
    ) -> impl Future<Output = Result<T>> + Send + 'a {
        // Such futures are large and nest, and each level would hold its own copies on the stack.
        let make = make.boxed();
        async move {
            let key =
                Node::list([std::any::type_name::<T>().into(), yson::to_node(key)?]).to_bytes(yson::Format::Binary);
            let cell = lock(&self.made).entry(key).or_default().clone();
            let made = cell.get_or_try_init(|| async { make.await.map(|made| Arc::new(made) as _) }).await?;
            made.downcast_ref().cloned().ok_or_else(|| Error::failed("two types share a name"))
        }
    }
}

impl fmt::Debug for Kit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kit").finish_non_exhaustive()
    }
}
