use std::path::PathBuf;

use ytferry_engine::{Context, Error, Result};
use ytferry_operations::transforms::read_component;
use ytferry_sandbox::{BUILT_INS, Limits, Plugin};

use super::show;

/// Show plugins with their kinds, options and digests
#[derive(clap::Args)]
pub struct List {
    /// Components to show [default: the built-in plugins]
    files: Vec<PathBuf>,
}

impl List {
    pub fn run(self) -> Result<()> {
        for built_in in BUILT_INS.iter().filter(|_| self.files.is_empty()) {
            describe(&built_in.load().map_err(Error::failed)?)?;
        }
        for file in &self.files {
            let plugin = read_component(file).and_then(|bytes| Plugin::load(&bytes).map_err(Error::spec));
            plugin.and_then(|plugin| describe(&plugin)).context(file.display())?;
        }
        Ok(())
    }
}

fn describe(plugin: &Plugin) -> Result<()> {
    for description in plugin.describe(Limits::TRANSFORM).map_err(Error::failed)? {
        show(format_args!("{} ({}): {}", description.name, plugin.kind(), description.summary));
        for (option, summary) in &description.options {
            show(format!("    {option:24} {summary}").trim_end());
        }
        show(format_args!("    {:24} {}\n", "sha256", plugin.digest()));
    }
    Ok(())
}
