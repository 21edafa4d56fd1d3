//! Starts one vanilla operation, feeds it and ends it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use ytferry_engine::remote::{Contents, Kit};
use ytferry_engine::{Context, Error, Result, cleanup};
use ytferry_model::map;
use ytferry_model::ypath::Path;
use ytferry_model::yson::{self, Format, Map, Node};
use ytferry_yt::{Defaults, Transaction};

use super::dispatch::{Dispatch, Queue};
use super::mailbox::{Mailbox, random};
use super::plan::{PLAN_VARIABLE, Plan, Share, VAULT_KEY, VERSION, Vault};
use super::spec::ClusterSpec;
use crate::job::local_directory;
use crate::{Job, scheduler};

const BINARY_NAME: &str = "ytferry";
const DEFAULT_CPU_LIMIT: f64 = 1.0;
/// For jobs to notice that the work is over, on top of their pause between two looks at the inbox.
const FAREWELL: Duration = Duration::from_secs(10);

enum Binary {
    Local(PathBuf),
    Cypress(Path),
}

pub struct Vanilla {
    pub kit: Arc<Kit>,
    pub share: Share,
    job: Job,
    spec: ClusterSpec,
    binary: Binary,
    title: String,
}

/// Removes the mailbox, which would otherwise stay until it expires.
struct Rented(Mailbox);

impl Drop for Rented {
    fn drop(&mut self) {
        let removal = self.0.remove();
        cleanup::spawn(async { removal.await.unwrap_or_else(|error| tracing::debug!("{error}")) });
    }
}

impl Vanilla {
    /// Asks nothing of the cluster.
    pub fn new(job: &Job, spec: &ClusterSpec, operation: &str) -> Result<Self> {
        let (proxy, directory) = job.proxy()?;
        let jobs_run_here = local_directory(&proxy, directory)?.is_some()
            || Defaults::from_environment()?.options(&proxy)?.address.is_loopback();
        let binary = match &spec.binary {
            Some(path) if path.starts_with("//") => Binary::Cypress(Path::new(path)),
            Some(path) => Binary::Local(job.directory.join(path)),
            None if jobs_run_here || cfg!(target_os = "linux") => Binary::Local(std::env::current_exe()?),
            None => {
                return Err(Error::spec("jobs run on Linux, and this ytferry is built for another system")
                    .with_hint("name a Linux build of the same version in the executor's `binary`"));
            }
        };
        if let Binary::Local(path) = &binary
            && !path.is_file()
        {
            return Err(Error::spec(format!("the executor's `binary` {} is not a file", path.display())));
        }
        let share = Share::new(job, spec)?;
        if job.dry_run {
            job.run.progress.plan(format!("run {} jobs of {} streams on {proxy}", share.job_count, share.streams));
        }
        let (kit, title) = (Kit::empty(jobs_run_here).into(), format!("ytferry {operation}"));
        Ok(Self { kit, share, job: job.clone(), spec: spec.clone(), binary, title })
    }

    /// The operation runs in a transaction of the launcher's, so it is aborted if the launcher dies.
    pub async fn serve(&self, queue: &mut Queue) -> Result<()> {
        let (client, key, progress) = (self.job.cluster()?, random::<32>()?, &self.job.run.progress);
        let transaction = client.start_transaction("run jobs").await?;
        let rented = Rented(Mailbox::create(&client, &key).await.context("making a directory for the jobs")?);
        let mailbox = &rented.0;
        let plan = Plan {
            version: VERSION.to_owned(),
            cluster: client.pack(&self.kit)?,
            mailbox: mailbox.address.clone(),
            share: self.share,
            retry_for: self.job.run.retry.patience,
            idle_timeout: self.job.run.retry.idle_timeout,
        };
        let contents = self.kit.contents();
        let files = progress.timed("upload", self.upload(&transaction, &contents, &mailbox.address)).await?;
        let vault = Vault {
            mailbox_key: Node::bytes(key.to_vec()),
            secrets: contents.secrets.iter().cloned().map(Node::bytes).collect(),
        };

        let spec = self.operation_spec(&plan, &vault, files)?;
        let mut operation = Box::pin(scheduler::run(&transaction, "vanilla", spec, progress, None));
        let timeout = client.options().transaction_timeout;
        tokio::select! {
            dispatched = Dispatch::new(mailbox, queue, self.share, contents.edition(), timeout).run() => dispatched?,
            ended = &mut operation => {
                return ended.map_err(explain).and(Err(Error::failed("the jobs ended before their work was done")));
            }
        }
        drop(rented);
        // Every range is accounted for by now, so however the operation ends changes nothing.
        match tokio::time::timeout(FAREWELL + self.share.inbox_period(), operation).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::debug!("{error}"),
            Err(_) => tracing::debug!("aborting the jobs that have not ended"),
        }
        Ok(())
    }

    /// Gives the task's `file_paths`.
    async fn upload(&self, transaction: &Transaction, contents: &Contents, scratch: &Path) -> Result<Vec<Node>> {
        let named = |path: &Path, name: &str| {
            Node::from(path).with_attributes(map! { "file_name" => name, "executable" => name == BINARY_NAME })
        };
        let binary = match &self.binary {
            Binary::Cypress(path) => path.clone(),
            Binary::Local(path) => {
                let content = Bytes::from(tokio::fs::read(path).await.context(path.display())?);
                transaction.cached_file(content, scratch).await.context("uploading the binary")?
            }
        };
        let mut files = vec![named(&binary, BINARY_NAME)];
        for (name, content) in &contents.files {
            files.push(named(&transaction.cached_file(content.clone(), scratch).await?, name));
        }
        Ok(files)
    }

    fn operation_spec(&self, plan: &Plan, vault: &Vault, files: Vec<Node>) -> Result<Map> {
        let cpu_limit = self.spec.cpu_limit.unwrap_or(DEFAULT_CPU_LIMIT);
        // By default there would be a thread for each of the node's cores.
        let threads = (cpu_limit.ceil() + 1.0).to_string();
        let mut environment = map! {
            PLAN_VARIABLE => Node::bytes(yson::to_node(plan)?.to_bytes(Format::Text)),
            "TOKIO_WORKER_THREADS" => threads.as_str(),
            "RAYON_NUM_THREADS" => threads,
            "YTFERRY_CACHE_DIR" => "plugin-cache",
            // A job acts with the user's credentials, never with those of the node.
            "AWS_EC2_METADATA_DISABLED" => "true",
        };
        let mut own = self.spec.task_spec.clone();
        environment.extend(own.remove("environment").and_then(Node::into_map).unwrap_or_default());
        let mut task = map! {
            "job_count" => self.share.job_count as i64,
            "command" => format!("exec ./{BINARY_NAME} job"),
            "file_paths" => files,
            "environment" => environment,
            "cpu_limit" => cpu_limit,
            "memory_limit" => i64::try_from(self.share.job_memory).unwrap_or(i64::MAX),
            "memory_reserve_factor" => 1.0,
        };
        task.extend(own);
        let mut spec = map! { "title" => self.title.as_str(), "tasks" => map! { "ranges" => task } };
        spec.extend(self.spec.operation_spec.clone());
        spec.insert("secure_vault", map! { VAULT_KEY => yson::to_node(vault)? });
        Ok(spec)
    }
}

fn explain(error: Error) -> Error {
    if !["GLIBC_", "cannot execute"].iter().any(|sign| error.message.contains(sign)) {
        return error;
    }
    error.with_hint("the nodes cannot run this build; name the one from `cargo xtask dist` in the executor's `binary`")
}
