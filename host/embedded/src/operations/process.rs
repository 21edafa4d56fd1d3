//! The processes of one job, in a directory of their own.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileExt, symlink};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use ytferry_model::yson::{Format, Map, Node};

use crate::error::{Result, bail, error};

/// Runs the command, which is its first argument, beside a watchdog that ends the whole process group when stdin
/// closes. So a job does not outlive its cluster, even one that is killed.
const WRAPPER: &str = r#"exec 9<&0 </dev/null; (read -r -u 9; kill -KILL 0) & exec bash -c "$1" 9<&-"#;

/// A job sees nothing of the server's own environment, which may hold credentials.
pub(super) struct Environment(Vec<(OsString, OsString)>);

impl Environment {
    pub fn from_spec(variables: &Map) -> Result<Self> {
        let mut environment = Self(Vec::new());
        for (name, value) in variables {
            let value = value.as_bytes().ok_or_else(|| error!("Environment variable {name:?} must be a string"))?;
            environment.set(check_name(name)?, value);
        }
        Ok(environment)
    }

    pub fn set(&mut self, name: &str, value: impl Into<Vec<u8>>) {
        self.0.push((name.into(), OsString::from_vec(value.into())));
    }

    pub fn add_vault(&mut self, vault: &Map) -> Result<()> {
        self.set("YT_SECURE_VAULT", Node::from(vault.clone()).to_bytes(Format::Text));
        for (key, value) in vault {
            let name = format!("YT_SECURE_VAULT_{}", check_name(key)?);
            if let Some(text) = value.as_bytes() {
                self.set(&name, text);
            } else if value.as_scalar().is_some() && !value.is_entity() {
                self.set(&name, value.to_string().trim_start_matches('%').trim_end_matches('u'));
            }
        }
        Ok(())
    }
}

fn check_name(name: &[u8]) -> Result<&str> {
    let is_valid = name.first().is_some_and(|first| !first.is_ascii_digit())
        && name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    match str::from_utf8(name) {
        Ok(name) if is_valid => Ok(name),
        _ => bail!("Invalid environment variable name {:?}", String::from_utf8_lossy(name)),
    }
}

/// Dropping it kills whatever the job still runs.
pub(super) struct Process {
    child: Child,
    stderr: File,
    stderr_bytes: u64,
    _sandbox: tempfile::TempDir,
}

impl Process {
    pub fn start(command: &str, files: &Path, environment: Environment, stderr_bytes: u64) -> Result<Self> {
        let (sandbox, stderr) = (tempfile::Builder::new().prefix("ytferry-job-").tempdir()?, tempfile::tempfile()?);
        for file in fs::read_dir(files)? {
            let file = file?;
            symlink(file.path(), sandbox.path().join(file.file_name()))?;
        }
        let child = Command::new("bash")
            .args(["--norc", "-c", WRAPPER, "job", command])
            .current_dir(sandbox.path())
            .env_clear()
            .env("PATH", "/usr/local/bin:/usr/bin:/bin")
            .envs([("HOME", sandbox.path()), ("TMPDIR", sandbox.path())])
            .envs(environment.0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(stderr.try_clone()?)
            .process_group(0)
            .spawn()
            .map_err(|cause| error!("Failed to start the job's shell").caused_by(cause))?;
        Ok(Self { child, stderr, stderr_bytes, _sandbox: sandbox })
    }

    /// `None` while it runs.
    pub fn outcome(&mut self) -> Result<Option<Result<()>>> {
        Ok(self.child.try_wait()?.map(|status| match (status.code(), status.signal()) {
            (Some(0), _) => Ok(()),
            (Some(code), _) => Err(error!("Process exited with code {code}").with("exit_code", i64::from(code))),
            (None, signal) => Err(error!("Process terminated by signal {}", signal.unwrap_or_default())),
        }))
    }

    /// The end of it, where it is too long.
    pub fn stderr(&self) -> Result<Vec<u8>> {
        let length = self.stderr.metadata()?.len();
        let mut tail = vec![0; length.min(self.stderr_bytes) as usize];
        let start = length - tail.len() as u64;
        self.stderr.read_exact_at(&mut tail, start)?;
        Ok(tail)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // `wait` closes stdin, upon which the watchdog sees to the rest of the group.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
