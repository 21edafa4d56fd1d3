//! Named endpoints: `"@name"` in a spec stands for connection settings that are kept in one file.

use std::path::{Path, PathBuf};

use futures::TryStreamExt;
use ytferry_archive::store::{S3Options, StoreUrl};
use ytferry_engine::{Context, Error, Result, Retry};
use ytferry_model::yson::{Map, Node, ShapeError, Value, field_names, from_node};

use super::{Spec, parse_text, read_text};
use crate::job::local_directory;
use crate::{Job, Operation};

const FILE_NAME: &str = "endpoints.yson";
const CLUSTER_KEYS: &[&str] = &["proxy", "token_file", "ca_file", "proxy_discovery", "cluster_name"];
const DATABASE_KEYS: &[&str] = &["url", "user", "password", "tls", "ca_file"];

#[derive(Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Cluster,
    S3,
    Postgresql,
    Mysql,
}

/// An endpoint that a spec uses. Its local paths are absolute.
#[derive(Clone)]
pub struct Endpoint {
    name: String,
    kind: Kind,
    /// Its `proxy` or its `url`.
    address: String,
    settings: Map,
    is_destination: bool,
}

/// Replaces each name in `spec` with what it stands for. Keys that the spec has itself win.
pub(super) fn expand(spec: &mut Map, directory: &Path) -> Result<Vec<Endpoint>> {
    let given = spec.remove("endpoints_file").map(|file| from_node::<PathBuf>(&file)).transpose();
    let mut book = Book { directory, given: given.context("endpoints_file")?, used: Vec::new() };
    for key in ["proxy", "source_proxy", "input_url", "output_url"] {
        book.expand(spec, key)?;
    }
    if let Some(Node { value: Value::Map(source), .. }) = spec.get_mut("source") {
        book.expand(source, "url")?;
    }
    Ok(book.used)
}

struct Book<'a> {
    directory: &'a Path,
    given: Option<PathBuf>,
    used: Vec<Endpoint>,
}

impl Book<'_> {
    fn expand(&mut self, keys: &mut Map, key: &str) -> Result<()> {
        let mut added = Map::new();
        let addresses = match keys.get_mut(key) {
            Some(Node { value: Value::List(items), .. }) => &mut items[..],
            Some(only) => std::slice::from_mut(only),
            None => &mut [],
        };
        for address in addresses {
            let Some(reference) = address.as_str().and_then(|text| text.strip_prefix('@')) else { continue };
            let (name, below) = reference.split_at(reference.find('/').unwrap_or(reference.len()));
            let mut endpoint = self.find(name).context(format!("`{key}` = \"@{reference}\""))?;
            endpoint.is_destination = key == "proxy";
            let settings = endpoint.settings_for(key, below).context(format!("`{key}`"))?;
            if !added.is_empty() && added != settings {
                return Err(Error::spec(format!("`{key}` names endpoints with different settings")));
            }
            if !below.is_empty() {
                endpoint.address = format!("{}{below}", endpoint.address.trim_end_matches('/'));
            }
            (*address, added) = (endpoint.address.as_str().into(), settings);
            self.used.push(endpoint);
        }
        for (name, value) in added {
            match (&mut keys.get_or_insert(name.clone(), value.clone()).value, value.into_map()) {
                (Value::Map(own), Some(shared)) if name == "s3" => {
                    shared.into_iter().for_each(|(name, value)| _ = own.get_or_insert(name, value));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn file(&self) -> Result<PathBuf> {
        let named = self.given.as_ref().map(|file| self.directory.join(file));
        let usual = [Some(self.directory.to_owned()), std::env::home_dir().map(|home| home.join(".config/ytferry"))];
        let mut usual = usual.into_iter().flatten().map(|directory| directory.join(FILE_NAME));
        let file = named.or(std::env::var_os("YTFERRY_ENDPOINTS").map(PathBuf::from));
        let file = file.or_else(|| usual.find(|file| file.exists())).ok_or_else(|| {
            Error::spec(format!("there is no {FILE_NAME} beside the spec or in ~/.config/ytferry"))
                .with_hint("name the file with `endpoints_file`; a local path that starts with @ is written ./@name")
        })?;
        Ok(std::path::absolute(file)?)
    }

    fn find(&self, name: &str) -> Result<Endpoint> {
        let file = self.file()?;
        let origin = file.display().to_string();
        let mut entries = parse_text(&std::fs::File::open(&file).and_then(read_text).context(&origin)?, &origin)?;
        let Some(entry) = entries.remove(name) else {
            let names: Vec<_> = entries.keys().map(ToString::to_string).collect();
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            return Err(ShapeError::unknown("endpoint", name, &names)).context(origin);
        };
        Endpoint::read(name, entry, file.parent().unwrap_or(&file)).context(format!("{origin}, `{name}`"))
    }
}

impl Endpoint {
    fn read(name: &str, entry: Node, directory: &Path) -> Result<Self> {
        let mut settings = entry.into_map().ok_or_else(|| Error::spec("an endpoint is a map with a `type`"))?;
        let kind = from_node(&settings.remove("type").ok_or_else(|| Error::spec("it has no `type`"))?)?;
        let known = match kind {
            Kind::Cluster => CLUSTER_KEYS.to_vec(),
            Kind::S3 => [&["url"], field_names::<S3Options>()].concat(),
            Kind::Postgresql | Kind::Mysql => DATABASE_KEYS.to_vec(),
        };
        if let Some(unknown) = settings.keys().find(|key| !known.iter().any(|name| *key == name)) {
            return Err(ShapeError::unknown("key", &unknown.to_string(), &known).into());
        }
        let address = settings.remove(known[0]).and_then(|address| Some(address.as_str()?.to_owned()));
        let mut address = address.ok_or_else(|| Error::spec(format!("it has no `{}`", known[0])))?;
        if let Some(embedded) = local_directory(&address, directory)? {
            address = format!("local://{}", embedded.display());
        }
        anchor_paths(&mut settings, directory);
        Ok(Self { name: name.to_owned(), kind, address, settings, is_destination: false })
    }

    /// The keys that go beside `key`. `below` is what follows the name.
    fn settings_for(&self, key: &str, below: &str) -> Result<Map> {
        let mut settings = self.settings.clone();
        match (self.kind, key, below) {
            (Kind::Cluster, "proxy", "") => drop(settings.remove("cluster_name")),
            (Kind::Cluster, "source_proxy", "") => {
                let token = settings.remove("token_file");
                settings.extend(token.map(|file| ("source_token_file", file)));
            }
            (Kind::S3, "input_url" | "output_url" | "url", _) => {
                settings = Map::from_iter([("s3", Node::from(settings))]);
                settings.extend((key == "url").then_some(("type", "files")));
            }
            (Kind::Postgresql, "url", "") => settings.extend([("type", "postgresql")]),
            (Kind::Mysql, "url", "") => settings.extend([("type", "mysql")]),
            _ => return Err(Error::spec(format!("the endpoint `{}` is of a type that cannot stand here", self.name))),
        }
        Ok(settings)
    }

    /// Gives what was found out.
    async fn probe(&self, job: &Job, operation: &Operation) -> Result<String> {
        match (self.kind, operation) {
            (Kind::Cluster, _) => {
                let file = self.settings.get("token_file").and_then(Node::as_str);
                let cluster = match file {
                    _ if self.is_destination => job.destination_cluster()?,
                    Some(file) => job.connect(&self.address, &job.directory, Some(job.read_token(Path::new(file))?))?,
                    // Which token such a cluster gets is for the operation to decide.
                    None => {
                        return job
                            .connect(&self.address, &job.directory, None)?
                            .reach()
                            .await
                            .map(|()| "it answers".into());
                    }
                };
                Ok(format!("logged in as {}", cluster.current_user().await?))
            }
            (Kind::S3, _) => {
                let options: S3Options = from_node(&self.settings.clone().into())?;
                let fixed = self.address.split(['*', '?', '[', '{']).next().unwrap_or_default();
                let location = StoreUrl::parse(fixed, &job.directory)?;
                let location = location.open(&options, &Retry::new(std::time::Duration::ZERO)).await?;
                location.store.list(&location.key).try_next().await?;
                Ok("its objects can be listed".to_owned())
            }
            (_, Operation::Load(transfer)) => transfer.check_database(job).await,
            _ => Err(Error::spec("only a load reads a database")),
        }
    }
}

/// A file that the endpoints' file names is relative to that, and not to the spec.
fn anchor_paths(settings: &mut Map, directory: &Path) {
    for key in ["token_file", "ca_file", "file", "password"] {
        match settings.get_mut(key) {
            Some(Node { value: Value::Map(secret), .. }) => anchor_paths(secret, directory),
            Some(file) if key != "password" => {
                if let Some(relative) = file.as_str() {
                    *file = directory.join(relative).display().to_string().into();
                }
            }
            _ => {}
        }
    }
}

impl Spec {
    /// For a dry run: says of every endpoint whether it is ready, and fails if one is not.
    pub async fn check_endpoints(&self, job: &Job) -> Result<()> {
        let mut unready = Vec::new();
        for endpoint in &self.endpoints {
            match Box::pin(endpoint.probe(job, &self.operation)).await {
                Ok(finding) => tracing::info!("endpoint {} is ready: {finding}", endpoint.name),
                Err(error) => {
                    let hint = error.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
                    job.run.progress.note(format!("endpoint {} is not ready: {error}{hint}", endpoint.name));
                    unready.push(endpoint.name.as_str());
                }
            }
        }
        if unready.is_empty() { Ok(()) } else { Err(Error::failed(format!("not ready: {}", unready.join(", ")))) }
    }
}
