use std::num::NonZeroUsize;
use std::path::Path;

use crate::console::print;
use bytesize::ByteSize;
use ytferry_archive::Folder;
use ytferry_engine::{Error, Result, Retry};
use ytferry_model::map;
use ytferry_model::yson::{Map, from_node};
use ytferry_operations::backup::{self, ArchiveKeys, Inventory, ListedNode, Moment, RetentionSpec};

const PASSWORD_VARIABLE: &str = "YTCLONE_ENCRYPTION_PASSWORD";

/// Look into an archive, or prune its history
#[derive(clap::Subcommand)]
pub enum Archive {
    /// Show an archive's nodes, their earlier versions and its complete runs
    List(Place),
    Prune(Prune),
}

#[derive(clap::Args)]
pub struct Place {
    /// s3://bucket/prefix or a directory: an archive, or any subtree of one
    url: String,
    #[command(flatten)]
    access: Access,
}

/// How to reach and unlock an archive, as ytclone's flags say it.
#[derive(clap::Args)]
pub struct Access {
    /// The S3 server [default: S3_ENDPOINT, then the AWS configuration]
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// The bucket's region [default: the AWS configuration, then us-east-1]
    #[arg(long)]
    region: Option<String>,
    /// The archive is encrypted, with the password in YTCLONE_ENCRYPTION_PASSWORD or in a file
    #[arg(long)]
    encrypt: bool,
    /// Read the password from this file
    #[arg(long, value_name = "FILE", requires = "encrypt")]
    encryption_password_file: Option<String>,
}

/// Delete the versions that a retention no longer needs; a node's current version always stays
///
/// With both limits, whatever either of them keeps stays.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("retention").required(true).multiple(true))]
pub struct Prune {
    #[command(flatten)]
    place: Place,
    /// Keep what is needed to restore each of this many latest complete runs
    #[arg(long, value_name = "N", group = "retention")]
    keep_runs: Option<NonZeroUsize>,
    /// Keep what is needed to restore any moment of this last period, such as 30d
    #[arg(long, value_name = "TIME", group = "retention")]
    keep_for: Option<String>,
    /// Show what would be deleted, and delete nothing
    #[arg(long)]
    dry_run: bool,
}

impl Access {
    /// As keys of a spec. `s3` holds further keys of that entry.
    pub fn keys(&self, mut s3: Map) -> Map {
        s3.extend(self.endpoint.clone().map(|endpoint| ("endpoint", endpoint)));
        s3.extend(self.region.clone().map(|region| ("region", region)));
        let password = match &self.encryption_password_file {
            Some(file) => map! { "file" => file.as_str() },
            None => map! { "env" => PASSWORD_VARIABLE },
        };
        let mut keys = map! { "s3" => s3 };
        keys.extend(self.encrypt.then(|| ("encryption", map! { "password" => password })));
        keys
    }
}

impl Place {
    async fn open(&self) -> Result<Folder> {
        let keys: ArchiveKeys = from_node(&self.access.keys(Map::new()).into())?;
        keys.open(&self.url, Path::new(""), &Retry::default()).await
    }
}

impl Archive {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::List(place) => list(&backup::inventory(place.open().await?).await?),
            Self::Prune(prune) => prune.run().await,
        }
    }
}

impl Prune {
    async fn run(self) -> Result<()> {
        let limits = map! { "keep_runs" => self.keep_runs.map(|runs| runs.get() as u64), "keep_for" => self.keep_for };
        let retention: RetentionSpec = from_node(&limits.into()).map_err(Error::spec)?;
        let pruned = backup::prune(&self.place.open().await?, retention.resolve()?, self.dry_run).await?;
        print(
            pruned.versions.iter().map(|(url, past)| format!("{url}  {} to {}", Moment(past.from), Moment(past.until))),
        )?;
        if pruned.spared_nodes > 0 {
            tracing::info!(
                "{} nodes keep all their history, since too few complete runs cover them",
                pruned.spared_nodes
            );
        }
        let verb = if self.dry_run { "would delete" } else { "deleted" };
        tracing::info!("{verb} {} versions, {}", pruned.versions.len(), ByteSize(pruned.bytes));
        Ok(())
    }
}

fn list(Inventory { nodes, runs, unfinished_bytes }: &Inventory) -> Result<()> {
    let line = |time: &dyn ToString, kind: &str, rows: &str, bytes: &str, rest: &str| {
        format!("{:24}  {kind:8}  {rows:>13}  {bytes:>10}  {rest}", time.to_string())
    };
    let shown = |key: &str| if key.is_empty() { ".".to_owned() } else { key.to_owned() };
    let mut lines = vec![line(&"EXPORTED", "TYPE", "ROWS", "STORED", "NODE")];
    let (mut current_bytes, mut history_bytes, mut unreadable) = (0, 0, 0);
    for ListedNode { key, current, history } in nodes {
        match current {
            Ok(version) => {
                let rows = if version.kind == "table" { version.rows.to_string() } else { String::new() };
                let name = version.remarks.iter().fold(shown(key), |name, remark| format!("{name}  ({remark})"));
                lines.push(line(
                    &version.time,
                    version.kind,
                    &rows,
                    &ByteSize(version.stored_bytes).to_string(),
                    &name,
                ));
                current_bytes += version.stored_bytes;
            }
            Err(error) => {
                tracing::warn!("{}: {error}", shown(key));
                unreadable += 1;
            }
        }
        for (from, until, bytes) in history {
            lines.push(line(
                from,
                "earlier",
                "",
                &ByteSize(*bytes).to_string(),
                &format!("{}  (until {until})", shown(key)),
            ));
            history_bytes += bytes;
        }
    }
    lines.extend(runs.iter().map(|(time, key)| line(time, "run", "", "", &shown(key))));
    let [current, history, unfinished] = [current_bytes, history_bytes, *unfinished_bytes].map(ByteSize);
    lines.push(format!(
        "{} nodes: {current} current, {history} of history, {unfinished} of unfinished exports",
        nodes.len()
    ));
    print(lines)?;
    if unreadable > 0 {
        return Err(Error::failed(format!("{unreadable} of {} nodes cannot be read", nodes.len())));
    }
    Ok(())
}
