use ytferry_model::yson::{self, Node};

use super::{Case, Shape};
use crate::faults::proxy::Fault;
use crate::faults::world::{Contents, OUTPUT, SOURCE, World, contents};
use crate::support::Scratch;

pub const NODE_KEY: &str = "p/home/source";

fn export_keys(proxy: &str, store: &str, shape: Shape) -> String {
    let parts = if matches!(shape, Shape::LargeFile) { "\"16MiB\"" } else { "2500" };
    let store = format!("s3={{endpoint={store:?}; piece_size_mib=5}}; range_size={parts}");
    format!("type=s3_export; proxy={proxy:?}; input_paths=[{SOURCE:?}]; output_url=\"s3://bucket/p\"; {store}")
}

pub fn restore_keys(world: &World) -> String {
    let (west, store) = (world.to_west.url(), world.to_store.url());
    let paths = format!("input_url=\"s3://bucket/{NODE_KEY}\"; output_path={OUTPUT:?}");
    format!("type=s3_restore; proxy={west:?}; s3={{endpoint={store:?}}}; {paths}")
}

#[derive(Debug)]
pub struct Export(pub Shape);

impl Case for Export {
    fn write_source(&self, world: &World, version: u64) -> Contents {
        self.0.write(world, SOURCE, version);
        contents(&world.east, SOURCE)
    }

    fn spec(&self, world: &World) -> String {
        export_keys(&world.to_east.url(), &world.to_store.url(), self.0)
    }

    /// Read as the format's description says, with none of the product's archive code.
    fn destination(&self, world: &World) -> Contents {
        let objects = world.store.objects();
        let read = |key: &String| {
            let name = key.strip_prefix(NODE_KEY)?.strip_suffix("/@manifest.json")?.to_owned();
            let manifest: serde_json::Value = serde_json::from_slice(&objects[key]).unwrap();
            let parts = manifest["parts"].as_array().into_iter().flatten();
            let stored: Option<Vec<_>> = parts.map(|part| objects.get(part["object"]["key"].as_str()?)).collect();
            let Some(stored) = stored else { return Some((name, "a part is missing".into())) };
            let bytes: Vec<u8> = stored.iter().flat_map(|frames| zstd::decode_all(&frames[..]).unwrap()).collect();
            match manifest["kind"].as_str().unwrap() {
                "table" => Some((name, yson::parse_list_fragment(bytes).unwrap().into())),
                "document" => Some((name, yson::parse(bytes).unwrap())),
                "file" => Some((name, Node::bytes(bytes))),
                _ => None,
            }
        };
        objects.keys().filter_map(read).collect()
    }

    fn notices_a_successor(&self) -> bool {
        true
    }
}

#[derive(Debug)]
pub struct Restore(pub Shape);

impl Case for Restore {
    fn write_source(&self, world: &World, version: u64) -> Contents {
        self.0.write(world, SOURCE, version);
        Scratch::new().spec(&export_keys(&world.east.url(), &world.store.url(), self.0)).succeeds();
        contents(&world.east, SOURCE)
    }

    fn spec(&self, world: &World) -> String {
        restore_keys(world)
    }

    fn damage(&self, position: usize) -> Fault {
        Fault::FlipBit(position)
    }
}
