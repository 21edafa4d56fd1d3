//! Finds the codec for a format.

use std::path::Path;
use std::sync::Arc;

use tokio::task::spawn_blocking;
use ytferry_engine::pipeline::{Coding, Culprit};
use ytferry_engine::{Context, Error, Result};
use ytferry_model::batch::{Codec, Description, Fault, Format};
use ytferry_model::yson::{Node, ShapeError, from_node};
use ytferry_sandbox::{Limits, PluginKind, SandboxedCodec};

use super::spec::LimitsSpec;
use super::{Location, culprit};

/// A format with its codec, cheap to clone.
#[derive(Clone)]
pub struct LoadedFormat {
    label: String,
    sandboxed: SandboxedCodec,
    codec: Arc<dyn Codec>,
    format: Format,
    description: Description,
}

impl LoadedFormat {
    /// The format's name is a built-in one or the path of a component. Three of its attributes are the host's:
    /// `limits`, `sha256`, and `name`, which picks one of a component's formats.
    pub async fn load(mut format: Format, directory: &Path) -> Result<Self> {
        let label = format!("format {}", format.name);
        let location = Location::new(&format.name, PluginKind::Codec, directory)?;
        let is_built_in = matches!(location, Location::BuiltIn(_));
        let options = &mut format.options.0;
        let mut take = |key| options.remove(key).unwrap_or(Node::ENTITY);
        let (limits, sha256, name) = (take("limits"), take("sha256"), take("name"));
        let limits: Option<LimitsSpec> =
            from_node(&limits).map_err(Error::spec).context("in `limits`").context(&label)?;
        let plugin = location.load(sha256.as_str(), None).await.context(&label)?;
        let limits = limits.unwrap_or_default().or(Limits::CODEC);
        let sandboxed = spawn_blocking(move || SandboxedCodec::new(plugin, limits.into())).await?;
        let sandboxed = sandboxed.map_err(|fault| culprit(&label, is_built_in, false).error(fault))?;

        let offered = sandboxed.describe();
        let wanted = if is_built_in { Some(format.name.as_str()) } else { name.as_str() };
        let description = offered.iter().find(|description| wanted.is_none_or(|name| description.name == name));
        let description = description.cloned().ok_or_else(|| {
            let names: Vec<_> = offered.iter().map(|description| description.name.as_str()).collect();
            Error::spec(ShapeError::unknown("format", wanted.unwrap_or_default(), &names)).context(&label)
        })?;
        format.name.clone_from(&description.name);
        Ok(Self { label, codec: Arc::new(sandboxed.clone()), sandboxed, format, description })
    }

    /// What a cluster reads and writes most cheaply.
    pub async fn table_yson() -> Result<Self> {
        Self::load(Format::table_yson(), Path::new("")).await
    }

    /// Its calls block.
    pub fn codec(&self) -> &Arc<dyn Codec> {
        &self.codec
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
        culprit(&self.label, self.sandboxed.plugin().is_built_in(), has_secrets)
    }

    pub(super) fn coding(&self, has_secrets: bool) -> Coding {
        let codec = if has_secrets { Arc::new(self.sandboxed.clone().confidential()) } else { self.codec.clone() };
        Coding { culprit: self.culprit(has_secrets), codec, format: self.format.clone() }
    }

    pub(super) fn identity(&self) -> Node {
        Node::list([self.sandboxed.plugin().digest().into(), self.format.to_node()])
    }
}
