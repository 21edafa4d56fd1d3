//! A scratch directory to run the binary in, and clusters for it to work on.

mod cluster;
mod gate;
mod s3;

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

pub use cluster::Cluster;
pub use gate::Gate;
pub use s3::{S3, SECRET_KEY};
use ytferry_model::yson::{self, Node};

pub fn node(text: &str) -> Node {
    yson::parse(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

pub fn rows(text: &str) -> Vec<Node> {
    yson::parse_list_fragment(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(180), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The working and home directory of the runs of one test.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// The binary, with none of the developer's own settings.
    pub fn ytferry(&self, arguments: &[&str]) -> Invocation {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ytferry"));
        command.args(arguments).current_dir(self.0.path()).env_clear().env("HOME", self.0.path());
        command.env("AWS_EC2_METADATA_DISABLED", "true").env("AWS_ENDPOINT_URL", "http://127.0.0.1:1");
        command.env("AWS_ACCESS_KEY_ID", s3::ACCESS_KEY).env("AWS_SECRET_ACCESS_KEY", s3::SECRET_KEY);
        command.env("YTFERRY_CACHE_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("plugin-cache"));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Invocation { command, report: self.path("report.json") }
    }

    /// `ytferry run` on a spec with these keys, writing a report.
    pub fn spec(&self, keys: &str) -> Invocation {
        self.write("spec.yson", format!("{{{keys}}}"));
        self.ytferry(&["run", "spec.yson", "--report", "report.json"])
    }
}

pub struct Invocation {
    pub command: Command,
    report: PathBuf,
}

impl Invocation {
    pub fn arg(mut self, argument: &str) -> Self {
        self.command.arg(argument);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn start(mut self) -> Running {
        Running { child: Some(self.command.spawn().unwrap()), report: self.report }
    }

    pub fn run(self) -> Outcome {
        self.start().wait()
    }

    #[track_caller]
    pub fn succeeds(self) -> Outcome {
        self.run().exited(0)
    }

    /// Also checks that stderr has `message`.
    #[track_caller]
    pub fn fails(self, code: i32, message: &str) -> Outcome {
        self.run().exited(code).said(message)
    }
}

/// Killed on drop, so that a failed test leaves no process behind.
pub struct Running {
    child: Option<Child>,
    report: PathBuf,
}

impl Running {
    pub fn child(&mut self) -> &mut Child {
        self.child.as_mut().unwrap()
    }

    /// `name` is as `kill` takes it: INT, TERM or KILL.
    pub fn signal(mut self, name: &str) -> Outcome {
        let id = self.child().id().to_string();
        assert!(Command::new("kill").args(["-s", name, &id]).status().unwrap().success());
        self.wait()
    }

    pub fn wait(mut self) -> Outcome {
        let Output { status, stdout, stderr } = self.child.take().unwrap().wait_with_output().unwrap();
        let report = std::fs::read(&self.report).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let stderr = String::from_utf8_lossy(&stderr).into_owned();
        Outcome { code: status.code(), stdout, stderr, report: report.unwrap_or_default() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

pub struct Outcome {
    /// `None` after a kill.
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
    pub report: serde_json::Value,
}

impl Outcome {
    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stderr:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn said(self, message: &str) -> Self {
        assert!(self.stderr.contains(message), "no `{message}` in stderr:\n{}", self.stderr);
        self
    }
}
