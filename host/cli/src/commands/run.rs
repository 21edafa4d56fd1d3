use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use ytferry_engine::{Error, Result};
use ytferry_operations::Spec;
use ytferry_operations::spec::{self, Override};

use crate::execute::Execution;

/// Run operation specs, in order
///
/// All specs are checked before the first one runs. Local paths in a spec are relative to its file.
#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    specs: SpecFiles,
    #[command(flatten)]
    execution: Execution,
}

#[derive(clap::Args)]
pub struct SpecFiles {
    /// Files with a YSON spec each; - is standard input
    #[arg(required = true, value_name = "SPEC")]
    specs: Vec<PathBuf>,
    /// The operation, for specs without a `type`
    #[arg(long = "type", value_name = "TYPE")]
    operation: Option<String>,
    /// Set a key in every spec, as in route=relay or s3/region=eu-west-1; may be repeated
    #[arg(long = "set", value_name = "KEY=YSON")]
    overrides: Vec<Override>,
}

impl Run {
    pub async fn run(self) -> Result<()> {
        self.execution.run(&self.specs.load_all()?).await
    }
}

impl SpecFiles {
    pub fn load_all(&self) -> Result<Vec<Spec>> {
        self.specs.iter().map(|path| self.load(path)).collect()
    }

    fn load(&self, path: &Path) -> Result<Spec> {
        let is_stdin = path == Path::new("-");
        let origin = if is_stdin { "standard input".to_owned() } else { path.display().to_string() };
        let saved = if is_stdin { spec::read_text(io::stdin()) } else { File::open(path).and_then(spec::read_text) };
        let saved = saved.map_err(|error| Error::spec(format!("cannot read {origin}: {error}")))?;
        let mut keys = spec::parse_text(&saved, &origin)?;
        if let Some(operation) = &self.operation {
            let stated = keys.get_or_insert("type", operation.as_str());
            if stated.as_str() != Some(operation) {
                return Err(Error::spec(format!("{origin}: its type is {stated}, but --type says {operation}")));
            }
        }
        let keys = self.overrides.iter().try_fold(keys, |keys, change| change.apply(keys))?;
        Spec::new(keys, origin, path.parent().map(Path::to_owned).unwrap_or_default())
    }
}
