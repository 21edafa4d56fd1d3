use std::fs;
use std::path::PathBuf;

use ytferry_engine::{Context, Error, Result};

/// Named one by one, since a run of the quick start leaves its clusters in that directory.
macro_rules! quick_start {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("../../../../specs/quickstart/", $name)))),+] };
}

const FILES: &[(&str, &str)] = &quick_start![
    "1-load.yson",
    "2-copy-native.yson",
    "3-copy-relay.yson",
    "4-copy-masked.yson",
    "5-load-dynamic.yson",
    "6-export.yson",
    "7-restore.yson",
    "data/events.yson",
    "data/mask.key",
    "data/products.csv"
];

/// Write the quick start's specs and sample data, which need no cluster
#[derive(clap::Args)]
pub struct Init {
    /// Created if missing; no file in it is replaced
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

impl Init {
    pub fn run(self) -> Result<()> {
        let files: Vec<_> = FILES.iter().map(|(name, content)| (self.directory.join(name), content)).collect();
        if let Some((taken, _)) = files.iter().find(|(path, _)| path.exists()) {
            return Err(Error::spec(format!("{} exists already", taken.display())).with_hint("name a new directory"));
        }
        for (path, content) in files {
            let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, content));
            written.map_err(Error::from).context(path.display())?;
        }
        tracing::info!("now: ytferry run {}", self.directory.join("*.yson").display());
        Ok(())
    }
}
