use ytferry_model::yson;

use super::backup::{NODE_KEY, restore_keys};
use super::{Case, Shape};
use crate::faults::proxy::Fault;
use crate::faults::world::{Contents, SOURCE, World, contents, table};
use crate::support::Scratch;

fn export_keys(proxy: &str, store: &str) -> String {
    let files =
        "layout=files; format=<format=binary; complex_type_mode=positional>yson; file_size=4000; overwrite=%true";
    let paths = format!("input_paths=[{SOURCE:?}]; output_url=\"s3://bucket/p\"");
    format!("type=s3_export; proxy={proxy:?}; {paths}; {files}; s3={{endpoint={store:?}}}")
}

#[derive(Debug)]
pub struct ExportFiles;

impl Case for ExportFiles {
    fn write_source(&self, world: &World, version: u64) -> Contents {
        Shape::Table.write(world, SOURCE, version);
        contents(&world.east, SOURCE)
    }

    fn spec(&self, world: &World) -> String {
        export_keys(&world.to_east.url(), &world.to_store.url())
    }

    /// What a reader gets who follows the manifest.
    fn destination(&self, world: &World) -> Contents {
        let objects = world.store.objects();
        let object = |name: &str| &objects[&format!("{NODE_KEY}/{name}")];
        let manifest: serde_json::Value = serde_json::from_slice(object("_manifest.json")).unwrap();
        let files = manifest["files"].as_array().unwrap().iter().map(|file| object(file["name"].as_str().unwrap()));
        table(files.flat_map(|bytes| yson::parse_list_fragment(bytes).unwrap()).collect())
    }

    fn notices_a_successor(&self) -> bool {
        true
    }
}

#[derive(Debug)]
pub struct RestoreFiles;

impl Case for RestoreFiles {
    fn write_source(&self, world: &World, version: u64) -> Contents {
        Shape::Table.write(world, SOURCE, version);
        Scratch::new().spec(&export_keys(&world.east.url(), &world.store.url())).succeeds();
        contents(&world.east, SOURCE)
    }

    fn spec(&self, world: &World) -> String {
        restore_keys(world)
    }

    fn damage(&self, position: usize) -> Fault {
        Fault::FlipBit(position)
    }
}
