//! Finds the codec for a format.

use std::path::Path;
use std::sync::Arc;

use tokio::task::spawn_blocking;
use ytferry_archive::store::S3Options;
use ytferry_connectors::database::TupleCodec;
use ytferry_engine::pipeline::{Coding, Culprit};
use ytferry_engine::{Context, Error, Result};
use ytferry_model::batch::{Codec, Description, Fault, Format};
use ytferry_model::yson::{Map, Node, ShapeError, field_names, from_node};
use ytferry_sandbox::{Limits, Plugin, PluginKind, SandboxedCodec};

use super::spec::LimitsSpec;
use super::{Location, culprit};

/// The attributes of a format that are for the host. They mean what they do in an entry of `transforms`.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct HostKeys {
    limits: LimitsSpec,
    sha256: Option<String>,
    s3: S3Options,
    name: Option<String>,
}

/// A format with its codec, cheap to clone.
#[derive(Clone)]
pub struct LoadedFormat {
    pub(super) label: String,
    pub(super) limits: LimitsSpec,
    /// `None` for a codec of the host's own.
    sandboxed: Option<SandboxedCodec>,
    /// That codec, which is a database's.
    pub(super) native: Option<TupleCodec>,
    codec: Arc<dyn Codec>,
    format: Format,
    description: Description,
}

impl LoadedFormat {
    /// The format's name is a built-in one, or the path or URL of a component.
    pub async fn load(mut format: Format, directory: &Path) -> Result<Self> {
        let label = format!("format {}", format.name);
        let location = Location::new(&format.name, PluginKind::Codec, directory)?;
        let is_built_in = matches!(location, Location::BuiltIn(_));
        let ours: Map =
            field_names::<HostKeys>().iter().filter_map(|key| Some((*key, format.options.0.remove(key)?))).collect();
        let HostKeys { limits, sha256, s3, name } = from_node(&ours.into()).map_err(Error::spec).context(&label)?;
        let plugin = location.load(sha256.as_deref(), None, &s3).await.context(&label)?;
        let policy = limits.or(Limits::CODEC).into();
        let sandboxed = spawn_blocking(move || SandboxedCodec::new(plugin, policy)).await?;
        let sandboxed = sandboxed.map_err(|fault| culprit(&label, is_built_in, false).error(fault))?;

        let offered = sandboxed.describe();
        let wanted = if is_built_in { Some(format.name.as_str()) } else { name.as_deref() };
        let description = offered.iter().find(|description| wanted.is_none_or(|name| description.name == name));
        let description = description.cloned().ok_or_else(|| {
            let names: Vec<_> = offered.iter().map(|description| description.name.as_str()).collect();
            Error::spec(ShapeError::unknown("format", wanted.unwrap_or_default(), &names)).context(&label)
        })?;
        format.name.clone_from(&description.name);
        Ok(Self {
            label,
            limits,
            codec: Arc::new(sandboxed.clone()),
            sandboxed: Some(sandboxed),
            native: None,
            format,
            description,
        })
    }

    /// For rows that a driver has already read, which need no sandbox.
    pub fn native(label: &str, codec: TupleCodec) -> Self {
        let (native, codec) = (Some(codec.clone()), Arc::new(codec));
        let (format, description) =
            (Format { name: label.to_owned(), options: Default::default() }, Description::new(label, ""));
        Self {
            label: label.to_owned(),
            limits: LimitsSpec::default(),
            sandboxed: None,
            native,
            codec,
            format,
            description,
        }
    }

    /// What a cluster reads and writes most cheaply.
    pub async fn table_yson() -> Result<Self> {
        Self::load(Format::table_yson(), Path::new("")).await
    }

    /// The same format from another build of its codec, to compare the two.
    #[must_use]
    pub fn with_codec(&self, codec: Arc<dyn Codec>) -> Self {
        Self { codec, ..self.clone() }
    }

    /// Its calls block.
    pub fn codec(&self) -> &Arc<dyn Codec> {
        &self.codec
    }

    pub fn plugin(&self) -> Result<&Plugin> {
        let plugin = self.sandboxed.as_ref().map(SandboxedCodec::plugin);
        plugin.ok_or_else(|| Error::spec(format!("{} can be read only in this process", self.label)))
    }

    pub fn is_built_in(&self) -> bool {
        self.plugin().ok().is_none_or(Plugin::is_built_in)
    }

    pub fn format(&self) -> &Format {
        &self.format
    }

    pub fn description(&self) -> &Description {
        &self.description
    }

    /// The error for a fault of the codec's.
    pub fn error(&self, fault: Fault) -> Error {
        self.culprit(false).error(fault)
    }

    fn culprit(&self, has_secrets: bool) -> Culprit {
        culprit(&self.label, self.is_built_in(), has_secrets)
    }

    pub(crate) fn coding(&self, has_secrets: bool) -> Coding {
        let codec = match &self.sandboxed {
            Some(sandboxed) if has_secrets => Arc::new(sandboxed.clone().confidential()),
            _ => self.codec.clone(),
        };
        Coding { culprit: self.culprit(has_secrets), codec, format: self.format.clone() }
    }

    pub(super) fn identity(&self) -> Node {
        Node::list([self.plugin().ok().map(Plugin::identity).into(), self.format.to_node()])
    }
}
