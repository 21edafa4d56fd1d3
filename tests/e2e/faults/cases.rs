//! The operations and routes that are put under faults.

use hmac::{Hmac, KeyInit, Mac};
use ytferry_engine::block;
use ytferry_model::yson::Node;

use super::proxy::Fault;
use super::world::{Contents, OUTPUT, SOURCE, World, contents};
use crate::remote_copy::{MASK, SCHEMA, awkward_rows};

pub trait Case: Send + Sync + std::fmt::Debug {
    /// Puts a new version of the data where the operation reads it, and gives what it is.
    fn write_source(&self, world: &World, version: u64) -> Contents;

    fn spec(&self, world: &World) -> String;

    /// What the destination holds after a run from `source`, when it held `before`.
    fn expected(&self, _before: &Contents, source: &Contents) -> Contents {
        source.clone()
    }

    fn destination(&self, world: &World) -> Contents {
        contents(&world.west, OUTPUT)
    }

    /// How this operation's source can send wrong data unannounced.
    fn damage(&self, _position: usize) -> Fault {
        Fault::SilentlyEmpty
    }

    /// Whether a rerun keeps the ranges that were stored.
    fn resumes(&self) -> bool {
        true
    }
}

pub fn all() -> Vec<Box<dyn Case>> {
    let copy = |shape, keys| Box::new(Copy { shape, keys, append: false }) as Box<dyn Case>;
    vec![
        copy(Shape::Table, "route=relay"),
        copy(Shape::Table, MASK),
        copy(Shape::Table, "route=native"),
        copy(Shape::SmallTable, "route=relay"),
        copy(Shape::File, "route=relay"),
        copy(Shape::Tree, "route=relay"),
        Box::new(Copy { shape: Shape::Table, keys: "route=relay", append: true }),
        Box::new(Copy { shape: Shape::SmallTable, keys: "route=transcode", append: true }),
    ]
}

#[derive(Debug, Clone, Copy)]
pub enum Shape {
    Table,
    /// One range, and so no staging.
    SmallTable,
    File,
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
            Self::File => {
                if version == 0 {
                    east.create("file", path, "");
                }
                let bytes: Vec<u8> = (0..12_000).map(|index| (index * (version + 7) % 251) as u8).collect();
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

#[derive(Debug)]
struct Copy {
    shape: Shape,
    keys: &'static str,
    append: bool,
}

impl Case for Copy {
    fn write_source(&self, world: &World, version: u64) -> Contents {
        self.shape.write(world, SOURCE, version);
        contents(&world.east, SOURCE)
    }

    fn spec(&self, world: &World) -> String {
        let (east, west, Self { keys, append, .. }) = (world.to_east.url(), world.to_west.url(), self);
        let paths = format!("input_paths=[{SOURCE:?}]; output_path=\"<append=%{append}>{OUTPUT}\"");
        format!("type=remote_copy; cluster_name=east; source_proxy={east:?}; proxy={west:?}; {paths}; {keys}")
    }

    fn expected(&self, before: &Contents, source: &Contents) -> Contents {
        let rows = |contents: &Contents| contents.get("").and_then(Node::as_list).unwrap_or_default().to_vec();
        let rows = match self {
            Self { append: true, .. } => [rows(before), rows(source)].concat(),
            Self { keys: MASK, .. } => rows(source).into_iter().map(masked).collect(),
            _ => return source.clone(),
        };
        Contents::from([(String::new(), rows.into())])
    }

    fn resumes(&self) -> bool {
        self.keys != "route=native"
    }
}

fn masked(mut row: Node) -> Node {
    let email = row.as_map_mut().unwrap().get_mut("email").unwrap();
    if let Some(text) = email.as_bytes() {
        let digest = Hmac::<sha2::Sha256>::new_from_slice(b"key").unwrap().chain_update(text).finalize();
        *email = hex::encode(digest.into_bytes()).into();
    }
    row
}
