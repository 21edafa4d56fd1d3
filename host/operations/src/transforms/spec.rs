//! The `transforms` and `on_error` keys of a spec.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use ytferry_archive::store::S3Options;
use ytferry_engine::{Context, Error, Result};
use ytferry_model::batch::Options;
use ytferry_model::yson::{Node, from_node};
use ytferry_sandbox::Limits;

use crate::spec::{Patterns, Period, Size};

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TransformKeys {
    pub transforms: Vec<TransformSpec>,
    pub on_error: OnError,
}

impl TransformKeys {
    pub fn is_empty(&self) -> bool {
        self.transforms.is_empty()
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TransformSpec {
    /// A built-in name, a file, an `s3://` URL or a Cypress path.
    pub plugin: String,
    /// Which of the component's transforms, if it has several.
    pub name: Option<String>,
    pub sha256: Option<String>,
    /// For an `s3://` plugin.
    #[serde(default)]
    pub s3: S3Options,
    #[serde(default)]
    pub options: Options,
    #[serde(default)]
    pub secrets: BTreeMap<String, SecretSource>,
    /// `None` is every table.
    pub tables: Option<Patterns>,
    #[serde(default)]
    pub limits: LimitsSpec,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LimitsSpec {
    memory: Option<Size>,
    time: Option<Period>,
    output: Option<Size>,
    log: Option<Size>,
}

impl LimitsSpec {
    pub fn or(self, defaults: Limits) -> Limits {
        let size = |given: Option<Size>, default| given.map_or(default, |size| bytesize::ByteSize(size.0));
        Limits {
            memory: size(self.memory, defaults.memory),
            time: self.time.map_or(defaults.time, |period| period.0),
            output: size(self.output, defaults.output),
            log: size(self.log, defaults.log),
        }
    }
}

#[derive(Clone)]
pub enum SecretSource {
    Env(String),
    File(PathBuf),
    /// As a job got it. No spec can say this.
    Vault(Vec<u8>),
}

impl<'de> Deserialize<'de> for SecretSource {
    /// The message quotes nothing, since what stands here by mistake is likely the secret itself.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let node = Node::deserialize(deserializer)?;
        let only = |key| node.as_map().filter(|map| map.len() == 1)?.get(key)?.as_str();
        let source = only("env").map(|name| Self::Env(name.into())).or_else(|| Some(Self::File(only("file")?.into())));
        source.ok_or_else(|| {
            D::Error::custom("a secret is given as {env = VARIABLE} or {file = \"PATH\"}, never in the spec")
        })
    }
}

impl SecretSource {
    pub fn resolve(&self, directory: &Path) -> Result<Vec<u8>> {
        let (secret, place) = match self {
            Self::Vault(secret) => return Ok(secret.clone()),
            Self::Env(name) => {
                let place = format!("the environment variable {name}");
                (
                    std::env::var_os(name)
                        .ok_or_else(|| Error::spec(format!("{place} is not set")))?
                        .into_encoded_bytes(),
                    place,
                )
            }
            Self::File(path) => {
                let content = std::fs::read(directory.join(path)).map_err(Error::spec).context(path.display())?;
                // What editors add around a line must not give the same key other masks.
                let line = content.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&content);
                let line = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
                (line.to_vec(), path.display().to_string())
            }
        };
        if secret.trim_ascii().is_empty() {
            return Err(Error::spec(format!("{place} is empty")));
        }
        Ok(secret)
    }
}

#[derive(Clone, Default)]
pub enum OnError {
    #[default]
    Fail,
    Reject(RejectSpec),
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RejectSpec {
    /// A Cypress path or a local file.
    pub reject_to: String,
    #[serde(default = "default_max_rejected")]
    pub max_rejected: u64,
    pub cluster: Option<Side>,
}

fn default_max_rejected() -> u64 {
    1000
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Source,
    Destination,
}

impl<'de> Deserialize<'de> for OnError {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Node::deserialize(deserializer)? {
            node if node.as_str() == Some("fail") => Ok(Self::Fail),
            node if node.as_map().is_some() => from_node(&node).map(Self::Reject).map_err(D::Error::custom),
            _ => Err(D::Error::custom("expected `fail` or {reject_to = PATH; max_rejected = N}")),
        }
    }
}
