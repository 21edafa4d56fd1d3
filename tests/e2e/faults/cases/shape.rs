use ytferry_engine::block;

use crate::faults::world::World;
use crate::remote_copy::{SCHEMA, awkward_rows};

/// What a source on the east cluster is.
#[derive(Debug, Clone, Copy)]
pub enum Shape {
    Table,
    /// One range, and so no staging.
    SmallTable,
    File,
    /// Too large for one request to the store.
    LargeFile,
    Tree,
}

impl Shape {
    /// Each node changes in one step, and no two versions have a row in common.
    pub fn write(self, world: &World, path: &str, version: u64) {
        let east = &world.east;
        let table = |rows: u64| {
            if version == 0 {
                east.create("table", path, &format!("schema={SCHEMA}"));
            }
            east.write_table(path, &awkward_rows(version * 1000..version * 1000 + rows + version));
        };
        match self {
            Self::Table => table(150),
            Self::SmallTable => table(5),
            Self::File | Self::LargeFile => {
                if version == 0 {
                    east.create("file", path, "");
                }
                let mut bytes = vec![0; if matches!(self, Self::File) { 12_000 } else { 6 << 20 }];
                fastrand::Rng::with_seed(version).fill(&mut bytes);
                east.wait(east.client.write_file(&path.parse().unwrap(), block::once(bytes)));
            }
            Self::Tree => {
                for (name, shape) in
                    [("a", Self::Table), ("b/c", Self::SmallTable), ("b/d", Self::SmallTable), ("f", Self::File)]
                {
                    shape.write(world, &format!("{path}/{name}"), version);
                }
                if version == 0 {
                    east.create("document", &format!("{path}/b/doc"), "");
                }
                east.set(&format!("{path}/b/doc/@value"), &format!("{{version={version}}}"));
            }
        }
    }
}
