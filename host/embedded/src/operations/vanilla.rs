//! Vanilla operations: each job is a shell command, run as a child of this process and with its rights.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use ytferry_model::ypath::RichPath;
use ytferry_model::yson::Map;

use super::process::{Environment, Process};
use super::{Context, JOB_TYPE, Job, POLL_PERIOD};
use crate::chunks::ChunkReader;
use crate::error::{Error, Result, bail, error};
use crate::fields::Fields;
use crate::guid::Guid;
use crate::master::{NodeType, Permission};
use crate::upload;

pub(super) const KEYS: &[&str] = &["tasks", "testing", "max_stderr_count"];
const MOST_FILES: usize = 1000;
const DEFAULT_STDERR_BYTES: u64 = 5 << 20;
/// All jobs share one machine, so the rest wait as they do in a full pool.
const MOST_RUNNING_JOBS: usize = 64;
const MOST_JOBS: usize = 100_000;

struct Task {
    name: String,
    spec: Map,
    /// Holds its files, to which each job's sandbox has links.
    files: tempfile::TempDir,
    attempts: u64,
}

struct Running {
    id: Guid,
    task: usize,
    cookie: usize,
    started: Instant,
    process: Process,
    /// What a node that is cut off keeps running beside the job's replacement.
    _twin: Option<Process>,
}

struct Controller<'a> {
    context: &'a Context,
    tasks: Vec<Task>,
    /// Tasks by index, each with a cookie.
    pending: VecDeque<(usize, usize)>,
    running: Vec<Running>,
    failures_left: u32,
}

pub(super) fn run(context: &Context) -> Result<()> {
    if !context.cluster.options.allow_jobs {
        bail!("This embedded cluster runs no commands; serve it with --token-file and --allow-jobs");
    }
    let spec = &context.spec;
    let slots: Option<usize> = spec.section("resource_limits")?.optional("user_slots")?;
    let slots = slots.unwrap_or(usize::MAX).min(MOST_RUNNING_JOBS);
    let failures_left = spec.optional("max_failed_job_count")?.unwrap_or(10);
    let mut controller =
        Controller { context, tasks: Vec::new(), pending: VecDeque::new(), running: Vec::new(), failures_left };
    for (name, task) in spec.required::<BTreeMap<String, Map>>("tasks")? {
        controller.add_task(name, task)?;
    }
    if controller.pending.is_empty() {
        bail!("At least one task with at least one job must be specified");
    }
    context.update(|operation| (operation.state, operation.planned_jobs) = ("running", controller.pending.len()))?;
    while !controller.pending.is_empty() || !controller.running.is_empty() {
        while controller.running.len() < slots
            && let Some((task, cookie)) = controller.pending.pop_front()
        {
            controller.start(task, cookie)?;
        }
        context.sleep(POLL_PERIOD)?;
        for job in std::mem::take(&mut controller.running) {
            controller.check(job)?;
        }
    }
    Ok(())
}

impl Controller<'_> {
    fn add_task(&mut self, name: String, spec: Map) -> Result<()> {
        spec.refuse(&["output_table_paths", "layer_paths", "docker_image", "tmpfs_path", "gpu_limit", "port_count"])?;
        spec.required::<String>("command")?;
        let (job_count, paths): (usize, Vec<RichPath>) =
            (spec.required("job_count")?, spec.optional("file_paths")?.unwrap_or_default());
        if paths.len() > MOST_FILES || job_count > MOST_JOBS {
            bail!("Task {name:?} has more than {MOST_FILES} files or {MOST_JOBS} jobs");
        }
        let files = tempfile::Builder::new().prefix("ytferry-task-").tempdir()?;
        for path in &paths {
            let fetched = fetch(self.context, path, files.path());
            fetched.map_err(|cause| error!("Error fetching user file {}", path.path).caused_by(cause))?;
        }
        self.pending.extend((0..job_count).map(|cookie| (self.tasks.len(), cookie)));
        self.tasks.push(Task { name, spec, files, attempts: 0 });
        Ok(())
    }

    fn start(&mut self, index: usize, cookie: usize) -> Result<()> {
        let (context, attempts) = (self.context, self.tasks.iter().map(|task| task.attempts).sum::<u64>());
        let task = &mut self.tasks[index];
        let command: String = task.spec.required("command")?;
        let spawn = |id: Guid| {
            let mut environment = Environment::from_spec(&task.spec.section("environment")?)?;
            environment.add_vault(&context.spec.section("secure_vault")?)?;
            let identity = [
                ("YT_OPERATION_ID", context.id.to_string()),
                ("YT_JOB_ID", id.to_string()),
                ("YT_TASK_NAME", task.name.clone()),
                ("YT_JOB_INDEX", attempts.to_string()),
                ("YT_TASK_JOB_INDEX", task.attempts.to_string()),
                ("YT_JOB_COOKIE", cookie.to_string()),
            ];
            identity.into_iter().for_each(|(name, value)| environment.set(name, value));
            let stderr_bytes = task.spec.optional("max_stderr_size")?.unwrap_or(DEFAULT_STDERR_BYTES);
            Process::start(&command, task.files.path(), environment, stderr_bytes)
        };
        let (id, duplicates) = (Guid::new(JOB_TYPE), context.spec.section("testing")?.flag("duplicate_jobs")?);
        let (process, _twin) = (spawn(id)?, duplicates.then(|| spawn(Guid::new(JOB_TYPE))).transpose()?);
        task.attempts += 1;
        self.running.push(Running { id, task: index, cookie, started: Instant::now(), process, _twin });
        let job = Job { cookie: Some(cookie), ..Job::running(id) };
        context.update(|operation| operation.jobs.push(job))
    }

    /// Keeps the job among the running ones, or records its end.
    fn check(&mut self, mut job: Running) -> Result<()> {
        let mut is_aborted = false;
        self.context.update(|operation| {
            is_aborted = operation.jobs.iter().any(|listed| listed.id == job.id && listed.state == "aborted");
        })?;
        let time_limit = self.tasks[job.task].spec.optional("job_time_limit")?.map(Duration::from_millis);
        let (state, error) = match job.process.outcome()? {
            _ if is_aborted => ("aborted", None),
            Some(Ok(())) => ("completed", None),
            Some(Err(cause)) => ("failed", Some(error!("User job failed").caused_by(cause))),
            None if time_limit.is_some_and(|limit| job.started.elapsed() > limit) => {
                ("failed", Some(error!("Job time limit exceeded")))
            }
            None => {
                self.running.push(job);
                return Ok(());
            }
        };
        let stderr = job.process.stderr()?;
        self.context.update(|operation| {
            if let Some(listed) = operation.jobs.iter_mut().find(|listed| listed.id == job.id) {
                (listed.state, listed.error, listed.stderr) = (state, error.clone(), stderr);
            }
        })?;
        if state == "completed" {
            return Ok(());
        }
        self.pending.push_back((job.task, job.cookie));
        self.failures_left = self.failures_left.saturating_sub(error.is_some().into());
        match error {
            _ if self.context.spec.flag("fail_on_job_restart")? => {
                bail!("Job {state}; failing operation because \"fail_on_job_restart\" spec option is set")
            }
            Some(cause) if self.failures_left == 0 => Err(error!("Failed jobs limit exceeded").caused_by(cause)),
            _ => Ok(()),
        }
    }
}

/// Copies a file of the cluster into `directory`, read-only and under the name that jobs know it by.
fn fetch(context: &Context, path: &RichPath, directory: &Path) -> Result<()> {
    let (file, mut attributes) = context.with_master(|master, actor| {
        let (id, file) = upload::open_as(master, actor, path, NodeType::File, Permission::Read)?;
        let keys = ["key", "file_name", "executable"].map(Into::into);
        Ok((file, master.attributes(id, actor.transaction, Some(&keys))))
    })?;
    attributes.extend(path.attributes.clone());
    let name: String = attributes.optional("file_name")?.map_or_else(|| attributes.required("key"), Ok)?;
    if name.contains('/') || ["", ".", ".."].contains(&name.as_str()) {
        return Err(Error::unsupported(format_args!("the file name {name:?}")));
    }
    let mode = if attributes.flag("executable")? { 0o500 } else { 0o400 };
    let mut copy = File::options().write(true).create_new(true).mode(mode).open(directory.join(name))?;
    file.chunks.iter().try_for_each(|chunk| {
        ChunkReader::open(chunk)?.read(0..chunk.meta.decoded_bytes, |bytes| Ok(copy.write_all(bytes)?))
    })
}
