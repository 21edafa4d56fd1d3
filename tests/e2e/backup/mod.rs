mod bad_input;
mod clone;
mod history;
mod interruptions;
mod round_trips;
mod transforms;
mod ytclone_archives;

use crate::remote_copy::{SCHEMA, awkward_rows};
use crate::support::{Cluster, Invocation, S3, Scratch};

pub const PASSWORD: &str = "public-test-password-not-a-secret-0123456789";
pub const ENCRYPTED: &str = "encryption={password={env=YTCLONE_ENCRYPTION_PASSWORD}}";
pub const SMALL_PARTS: &str = "range_size=4000";

/// A cluster with a small tree at `//home/a`, and an empty bucket.
pub struct Site {
    pub cluster: Cluster,
    pub s3: S3,
    pub scratch: Scratch,
}

impl Site {
    fn new() -> Self {
        Self::on(Cluster::new())
    }

    pub fn on(cluster: Cluster) -> Self {
        cluster.create("map_node", "//home/a", "note=1u");
        let attributes = format!("schema={SCHEMA}; compression_codec=zstd_6; optimize_for=scan; note=<a=1>\"\\xff\"");
        cluster.create_table("//home/a/t", &attributes, &awkward_rows(0..200));
        cluster.create_table("//home/a/d/loose", "", "{a=1};{};{a=#;b=[x]}");
        cluster.create_file("//home/a/d/file", &(0..20_000).map(|index| (index % 251) as u8).collect::<Vec<_>>());
        cluster.create("document", "//home/a/d/document", "value={b=<y=%true>[1u;#];a=x}");
        Self { cluster, s3: S3::new(), scratch: Scratch::new() }
    }

    fn with_servers(&self, invocation: Invocation) -> Invocation {
        let invocation = invocation.env("YT_PROXY", &self.cluster.url()).env("S3_ENDPOINT", &self.s3.url());
        invocation.env("YTCLONE_ENCRYPTION_PASSWORD", PASSWORD).env("MASK_KEY", "key")
    }

    /// `words` are separated by spaces.
    fn command(&self, words: &str) -> Invocation {
        self.with_servers(self.scratch.ytferry(&words.split(' ').collect::<Vec<_>>()))
    }

    pub fn spec(&self, keys: &str) -> Invocation {
        self.with_servers(self.scratch.spec(keys))
    }

    /// From `//home/a` to `s3://bucket/p`.
    fn export(&self, keys: &str) -> Invocation {
        self.spec(&format!("type=s3_export; input_paths=[\"//home/a\"]; output_url=\"s3://bucket/p\"; {keys}"))
    }

    /// What [`Site::export`] wrote, to `//home/b`.
    fn restore(&self, keys: &str) -> Invocation {
        self.restore_from("s3://bucket/p/home/a", "//home/b", keys)
    }

    pub fn restore_from(&self, url: &str, path: &str, keys: &str) -> Invocation {
        self.spec(&format!("type=s3_restore; input_url={url:?}; output_path={path:?}; {keys}"))
    }

    /// The first part in the bucket of the node `name` below `//home/a`.
    fn first_part(&self, name: &str) -> String {
        self.s3.keys(&format!("/a/{name}/@generations")).into_iter().find(|key| key.contains("part-")).unwrap()
    }

    #[track_caller]
    pub fn assert_same(&self, original: &str, copy: &str) {
        let cluster = &self.cluster;
        for name in ["type", "note", "schema", "schema_mode", "sorted_by", "compression_codec", "optimize_for", "value"]
        {
            let value = |path| {
                Some(format!("{path}/@{name}")).filter(|path| cluster.exists(path)).map(|path| cluster.get(&path))
            };
            assert_eq!(value(copy), value(original), "{copy}/@{name}");
        }
        match cluster.get(&format!("{original}/@type")).as_str().unwrap() {
            "table" => assert_eq!(cluster.read_table(copy), cluster.read_table(original), "{copy}"),
            "file" => assert_eq!(cluster.read_file(copy), cluster.read_file(original), "{copy}"),
            "map_node" => {
                assert_eq!(cluster.list(copy), cluster.list(original));
                for name in cluster.list(original) {
                    let child = |path: &str| ytferry_model::ypath::Path::new(path).child(&name).to_string();
                    self.assert_same(&child(original), &child(copy));
                }
            }
            _ => {}
        }
    }
}

fn stdout(invocation: Invocation) -> String {
    String::from_utf8(invocation.succeeds().stdout).unwrap()
}

/// Bytes that do not compress.
fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}
