//! Writes a project that carries its own copy of the SDK.

use std::fs;
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use ytferry_engine::{Context, Error, Result};

static WIT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../wit");
static MODEL_SOURCES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../model/src");
static SDK_SOURCES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../plugins/sdk/src");
static PYTHON_SDK: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../plugins/sdk/python");
static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../plugins/sdk/templates");
const WORKSPACE_MANIFEST: &str = include_str!("../../../../../Cargo.toml");
const MODEL_MANIFEST: &str = include_str!("../../../../model/Cargo.toml");
const SDK_MANIFEST: &str = include_str!("../../../../../plugins/sdk/Cargo.toml");
const PROJECT_MANIFEST: &str = include_str!("../../../../../plugins/sdk/templates/Cargo.toml.in");
const STARTER: &str = include_str!("../../../../../plugins/starter/src/lib.rs");
const CARGO_CONFIG: &str = "[target.'cfg(target_family = \"wasm\")']\nrustflags = [\"-Ctarget-feature=+simd128\"]\n";

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Transform,
    Codec,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Language {
    Rust,
    Python,
}

/// Start a plugin project in a new directory
#[derive(clap::Args)]
pub struct New {
    /// The directory, whose name is the plugin's
    name: PathBuf,
    #[arg(long, value_enum, default_value = "transform")]
    kind: Kind,
    #[arg(long, value_enum, default_value = "rust")]
    lang: Language,
}

impl New {
    pub fn run(self) -> Result<()> {
        let name = self.name.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        if !is_plain || !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
            return Err(Error::spec("a plugin's name starts with a letter, and has only letters, digits, - and _"));
        }
        if fs::read_dir(&self.name).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(Error::spec(format!("{} exists and is not empty", self.name.display())));
        }
        let source = self.write_project(name).context(self.name.display())?;
        let directory = self.name.display();
        tracing::info!(
            "edit {directory}/{source}, then: cd {directory} && ytferry plugin build && ytferry plugin check"
        );
        Ok(())
    }

    /// Gives the file to edit.
    fn write_project(&self, name: &str) -> Result<&'static str> {
        let (root, sdk) = (&self.name, self.name.join("sdk"));
        let (kind, other_kind_module) = match self.kind {
            Kind::Transform => ("transform", "formats.py"),
            Kind::Codec => ("codec", "transforms.py"),
        };
        let template = |name: &str| copy(TEMPLATES.get_dir(name).expect("the template is embedded"), root);
        template("sample")?;
        copy(&WIT, &sdk.join("wit"))?;
        write(&root.join(".gitignore"), "/target\n__pycache__/\n*.wasm\n")?;
        match self.lang {
            Language::Python => {
                template(&format!("python-{kind}"))?;
                let modules = PYTHON_SDK.files().filter(|file| file.path() != Path::new(other_kind_module));
                modules.into_iter().try_for_each(|file| write(&sdk.join(file.path()), file.contents()))?;
                Ok("plugin.py")
            }
            Language::Rust => {
                match self.kind {
                    Kind::Transform => write(&root.join("src/lib.rs"), STARTER)?,
                    Kind::Codec => template("rust-codec")?,
                }
                write(&root.join("Cargo.toml"), PROJECT_MANIFEST.replace("NAME", name))?;
                write(&root.join(".cargo/config.toml"), CARGO_CONFIG)?;
                write(&sdk.join("Cargo.toml"), sdk_workspace().map_err(Error::failed)?)?;
                for (directory, manifest, sources) in
                    [("host/model", MODEL_MANIFEST, &MODEL_SOURCES), ("plugins/sdk", SDK_MANIFEST, &SDK_SOURCES)]
                {
                    write(&sdk.join(directory).join("Cargo.toml"), manifest)?;
                    copy(sources, &sdk.join(directory).join("src"))?;
                }
                Ok("src/lib.rs")
            }
        }
    }
}

/// This project's workspace, cut down to what the SDK's two crates inherit from it.
fn sdk_workspace() -> Result<String, Box<dyn std::error::Error>> {
    let mut manifest: toml::Table = WORKSPACE_MANIFEST.parse()?;
    manifest.retain(|key, _| key == "workspace");
    let workspace = manifest["workspace"].as_table_mut().ok_or("no workspace")?;
    workspace.remove("default-members");
    workspace.insert("members".into(), vec!["host/model", "plugins/sdk"].into());
    let is_used = |name: &str| [MODEL_MANIFEST, SDK_MANIFEST].iter().any(|text| text.contains(&format!("\n{name}.")));
    workspace["dependencies"].as_table_mut().ok_or("no dependencies")?.retain(|name, _| is_used(name));
    Ok(manifest.to_string())
}

fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(fs::write(path, content)?)
}

fn copy(directory: &Dir, to: &Path) -> Result<()> {
    let target = |path: &Path| to.join(path.file_name().unwrap_or_default());
    directory.files().try_for_each(|file| write(&target(file.path()), file.contents()))?;
    directory.dirs().try_for_each(|inner| copy(inner, &target(inner.path())))
}
