//! RemoteCopy: one table or file of another embedded cluster, chunk file by chunk file.

use std::sync::Arc;
use std::time::Duration;

use ytferry_model::map;
use ytferry_model::schema::Schema;
use ytferry_model::ypath::{Path, Range, RichPath};
use ytferry_model::yson::{Map, Node, from_node};

use super::peer::Peer;
use super::{Context, Inference, aliased};
use crate::chunks::ChunkMeta;
use crate::commands::create_node;
use crate::error::{Error, Result, bail, error};
use crate::fields::Fields;
use crate::guid::Guid;
use crate::master::{Actor, Master, NodeType};
use crate::tablets::TabletState;
use crate::upload::{STORAGE_ATTRIBUTES, Upload};

#[rustfmt::skip]
pub(super) const KEYS: &[&str] = &[
    "cluster_name", "cluster_connection", "allow_cluster_connection", "input_table_paths", "input_paths",
    "output_table_path", "output_path", "network_name", "networks", "network_names", "copy_attributes",
    "attribute_keys", "force_copy_system_attributes", "schema_inference_mode", "concurrency", "block_buffer_size",
    "repair_erasure_chunks", "erasure_chunk_repair_delay", "use_remote_master_caches", "use_cluster_throttlers",
    "delay_in_copy_chunk", "job_count", "max_job_count", "data_weight_per_job", "job_io", "atomicity",
];
const OUTPUT_ATTRIBUTES: &[&str] = &["append", "create", "schema", "sorted_by"];
const SOURCE_TIMEOUT_MS: i64 = 600_000;

pub(super) fn run(context: &Context) -> Result<()> {
    let spec = &context.spec;
    let (input, output) = check_spec(spec)?;
    let proxy = context.with_master(|master, _| source_proxy(master, spec))?;
    let source = Source::open(Peer::new(&proxy, &context.user, context.token.as_deref())?, &input)?;
    let attributes = source.attributes([
        "type",
        "dynamic",
        "tablet_state",
        "schema",
        "schema_mode",
        "md5",
        "user_attribute_keys",
    ])?;
    let kind = attributes.required::<NodeType>("type").ok().filter(|kind| kind.has_chunks());
    let kind = kind.ok_or_else(|| error!("Only files and tables are allowed in remote copy"))?;
    let mut upload =
        context.with_master(|master, actor| begin_output(context, master, actor, &output, kind, &attributes))?;
    if kind == NodeType::File {
        check_file_paths(&input, &output)?;
        upload.data.md5 = attributes.optional("md5")?;
    } else {
        infer_schema(&mut upload, &attributes, spec.optional("schema_inference_mode")?.unwrap_or_default())?;
    }
    upload.attributes.extend(copied_attributes(&source, &attributes, spec)?);

    let metas: Vec<Map> = from_node(&source.peer.call("embedded_describe_chunks", source.parameters())?)?;
    let metas = metas.iter().map(ChunkMeta::from_map).collect::<Result<Vec<_>>>()?;
    check_selectors(&input, metas.iter().map(|meta| meta.rows).sum())?;
    let delay = Duration::from_millis(spec.optional("delay_in_copy_chunk")?.unwrap_or(0));
    let chunks = context.run_jobs(&metas, |index, meta| {
        context.sleep(delay)?;
        source.peer.call("ping_transaction", source.parameters())?;
        let mut parameters = source.parameters();
        parameters.insert("index", index as u64);
        let mut file = source.peer.open("embedded_read_chunk", parameters)?;
        context.cluster.chunks.import(meta.clone(), &mut file).map(Arc::new)
    })?;
    context.with_master(|master, _| upload.commit(master, chunks))
}

fn check_spec(spec: &Map) -> Result<(RichPath, RichPath)> {
    let inputs: Vec<RichPath> = aliased(spec, ["input_table_paths", "input_paths"])?;
    let output: RichPath = aliased(spec, ["output_table_path", "output_path"])?;
    let Ok([input]) = <[_; 1]>::try_from(inputs) else { bail!("Multiple tables in remote copy are not supported") };
    if spec.node("network_name").is_some() && spec.node("networks").or(spec.node("network_names")).is_some() {
        bail!("Options \"network_name\" and \"networks\" cannot be specified together");
    }
    if spec.node("sampling").is_some()
        || spec.section("job_io")?.section("table_reader")?.node("sampling_rate").is_some()
    {
        bail!("You do not want sampling in remote copy operation");
    }
    let unexpected = output
        .attributes
        .keys()
        .find(|key| OUTPUT_ATTRIBUTES.iter().chain(STORAGE_ATTRIBUTES).all(|it| *key != it))
        .cloned();
    match unexpected {
        Some(key) => bail!("Found unexpected attribute {key:?} in Rich YPath"),
        None => Ok((input, output)),
    }
}

fn source_proxy(master: &Master, spec: &Map) -> Result<String> {
    let connection = match (spec.optional::<Map>("cluster_connection")?, spec.optional::<String>("cluster_name")?) {
        (Some(_), _) if !spec.flag_or("allow_cluster_connection", true)? => {
            bail!("\"cluster_connection\" is not allowed")
        }
        (Some(connection), _) => connection,
        (None, Some(name)) => {
            let clusters = master.find(&["sys", "clusters"]).and_then(|id| master.attribute(id, None, b"value"));
            let entry = clusters.as_ref().and_then(|clusters| clusters.get(&name)?.as_map().cloned());
            entry.ok_or_else(|| error!("Cannot find cluster with name {name:?}"))?
        }
        (None, None) => bail!("Neither cluster name nor cluster connection specified"),
    };
    connection.required("proxy").map_err(|cause| error!("Bad cluster connection").caused_by(cause))
}

/// The input under a snapshot lock, in a transaction of the source cluster.
struct Source {
    peer: Peer,
    transaction: Guid,
    path: Path,
}

impl Source {
    fn open(peer: Peer, input: &RichPath) -> Result<Self> {
        let parent = input.attributes.optional::<Guid>("transaction_id")?;
        let started =
            peer.call("start_transaction", map! { "transaction_id" => parent, "timeout" => SOURCE_TIMEOUT_MS })?;
        let transaction = from_node::<Map>(&started)?.required("transaction_id")?;
        let mut source = Self { peer, transaction, path: input.path.clone() };
        let mut parameters = source.parameters();
        parameters.insert("mode", "snapshot");
        source.path =
            Path::object(&from_node::<Map>(&source.peer.call("lock", parameters)?)?.required::<String>("node_id")?);
        Ok(source)
    }

    fn parameters(&self) -> Map {
        map! { "transaction_id" => self.transaction, "path" => &self.path }
    }

    fn attributes(&self, keys: impl IntoIterator<Item = impl Into<Node>>) -> Result<Map> {
        let mut parameters = self.parameters();
        parameters.extend(map! { "path" => &self.path.attributes(), "attributes" => Node::list(keys) });
        from_node::<Map>(&self.peer.call("get", parameters)?)?.section("value")
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        // If this fails, the transaction expires.
        let _ = self.peer.call("abort_transaction", self.parameters());
    }
}

fn begin_output(
    context: &Context,
    master: &mut Master,
    actor: Actor,
    output: &RichPath,
    kind: NodeType,
    input: &Map,
) -> Result<Upload> {
    if output.attributes.flag("create")? {
        let flags = map! { "ignore_existing" => true, "ignore_type_mismatch" => true };
        create_node(master, actor, &flags, &output.path, kind, Map::new())?;
    }
    let id = master.resolve_node(&output.path, actor.transaction)?;
    match (input.flag("dynamic")?, master.state(id, actor.transaction).tablets()) {
        _ if master.node(id).kind != kind => bail!("Output object type does not match that of the input object"),
        (true, None) => bail!("Dynamic table can be copied only to another dynamic table"),
        (false, Some(_)) => bail!("Static table cannot be copied into a dynamic table"),
        (false, None) => {}
        (true, Some(tablets)) => {
            tablets.expect_state(&[TabletState::Unmounted], "copy into the table")?;
            if context.has_user_transaction {
                bail!("Operations with output to dynamic tables cannot be run under user transaction");
            }
            let atomicity = context.spec.optional("atomicity")?.unwrap_or("full".into());
            if master.attribute(id, actor.transaction, b"atomicity") != Some(atomicity) {
                bail!("Output table atomicity does not match spec atomicity");
            }
            if !matches!(input.required::<String>("tablet_state")?.as_str(), "frozen" | "unmounted") {
                bail!(
                    "Input table has tablet state {}, and must be frozen or unmounted",
                    input.required::<Node>("tablet_state")?
                );
            }
            if !input.required::<Schema>("schema")?.is_sorted() || output.attributes.flag("append")? {
                bail!("Remote copy of dynamic tables takes only sorted ones, and cannot append");
            }
        }
    }
    Upload::lock(master, actor, output, kind, true)
}

fn check_file_paths(input: &RichPath, output: &RichPath) -> Result<()> {
    if ["ranges", "columns"].iter().any(|key| input.attributes.contains_key(key)) {
        bail!("Input file path must not contain row or column selectors");
    }
    if output.attributes.flag("append")? || STORAGE_ATTRIBUTES.iter().any(|key| output.attributes.contains_key(key)) {
        bail!("\"append\" and codecs on the output path are disallowed for files");
    }
    Ok(())
}

fn check_selectors(input: &RichPath, rows: u64) -> Result<()> {
    if input.attributes.contains_key("columns") {
        return Err(Error::unsupported("column selectors in remote copy"));
    }
    match input.ranges()?.as_deref() {
        None => Ok(()),
        Some([range]) if *range == Range::default() || *range == Range::rows(0..rows) => Ok(()),
        Some(_) => bail!("Remote copy operation does not support non-trivial table limits"),
    }
}

fn infer_schema(upload: &mut Upload, input: &Map, inference: Inference) -> Result<()> {
    let schema: Schema = input.required("schema")?;
    let output = &mut upload.data;
    if inference == Inference::FromInput || inference == Inference::Auto && !output.strong {
        output.strong = input.required::<String>("schema_mode")? == "strong";
        output.schema = if upload.append { schema.unsorted() } else { schema }.into();
        return Ok(());
    }
    let canonical = |schema: &Schema| {
        let (mut schema, keys) = (schema.clone(), schema.key_columns().len());
        schema.columns[keys..].sort_by(|a, b| a.name.cmp(&b.name));
        schema
    };
    if output.strong && canonical(&output.schema) != canonical(&schema) {
        return Err(error!("Cannot make remote copy into table with \"strong\" schema since input table schema differs from output table schema")
            .with("input_table_schema", schema.to_node())
            .with("output_table_schema", output.schema.to_node()));
    }
    Ok(())
}

fn copied_attributes(source: &Source, input: &Map, spec: &Map) -> Result<Map> {
    let mut attributes = Map::new();
    if spec.flag("force_copy_system_attributes")? {
        attributes.extend(source.attributes(STORAGE_ATTRIBUTES.iter().copied())?);
    }
    if spec.flag("copy_attributes")? {
        let keys = spec.names("attribute_keys")?.or(input.names("user_attribute_keys")?).unwrap_or_default();
        attributes.extend(source.attributes(keys.clone())?);
        if let Some(missing) = keys.iter().find(|key| !attributes.contains_key(key)) {
            bail!(RESOLVE, "Attribute {missing:?} is not found");
        }
    }
    Ok(attributes)
}
