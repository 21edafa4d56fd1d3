use ytferry_engine::Result;
use ytferry_model::yson::Node;
use ytferry_operations::Spec;
use ytferry_operations::spec::parse_text;

use crate::execute::Execution;

/// Copy a table, a file or a directory from another cluster, as `yt remote-copy` does
///
/// The flags are short for the keys of a remote_copy spec, and replace those given in --spec.
#[derive(clap::Args)]
pub struct RemoteCopy {
    /// What to copy from the source cluster
    #[arg(long, value_name = "PATH", num_args = 1..)]
    src: Vec<String>,
    /// Where to put it on the destination cluster
    #[arg(long, value_name = "PATH")]
    dst: Option<String>,
    /// The source: its name in the destination's //sys/clusters, or an address with a scheme or a port
    #[arg(long)]
    cluster: Option<String>,
    /// The destination cluster [default: YT_PROXY]
    #[arg(long, value_name = "ADDRESS")]
    proxy: Option<String>,
    /// The network that the cluster's own jobs use
    #[arg(long)]
    network: Option<String>,
    /// Copy user attributes too
    #[arg(long)]
    copy_attributes: bool,
    /// The source's connection settings, in place of --cluster
    #[arg(long, value_name = "YSON")]
    cluster_connection: Option<String>,
    /// Any other keys of a remote_copy spec
    #[arg(long, value_name = "YSON", default_value = "{}", hide_default_value = true)]
    spec: String,
    #[command(flatten)]
    execution: Execution,
}

impl RemoteCopy {
    pub async fn run(self) -> Result<()> {
        let mut keys = parse_text(self.spec.as_bytes(), "--spec")?;
        let connection = self.cluster_connection.map(|text| parse_text(text.as_bytes(), "--cluster-connection"));
        let is_address = self.cluster.as_ref().is_some_and(|cluster| cluster.contains(':'));
        let flags: [(&[&str], Option<Node>); 8] = [
            (&["type"], Some("remote_copy".into())),
            (&["input_table_paths", "input_paths"], (!self.src.is_empty()).then(|| Node::list(self.src))),
            (&["output_table_path", "output_table_paths", "output_path"], self.dst.map(Node::from)),
            (if is_address { &["source_proxy"] } else { &["cluster_name"] }, self.cluster.map(Node::from)),
            (&["proxy"], self.proxy.map(Node::from)),
            (&["network_name"], self.network.map(Node::from)),
            (&["copy_attributes"], self.copy_attributes.then(|| true.into())),
            (&["cluster_connection"], connection.transpose()?.map(Node::from)),
        ];
        for (spellings, value) in flags {
            if let Some(value) = value {
                keys.retain(|key, _| !spellings.iter().any(|spelling| key == spelling));
                keys.insert(spellings[0], value);
            }
        }
        self.execution.run(&[Spec::new(keys, "command line".to_owned(), Default::default())?]).await
    }
}
