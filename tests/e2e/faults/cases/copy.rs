use hmac::{Hmac, KeyInit, Mac};
use ytferry_model::yson::Node;

use super::{Case, Shape};
use crate::faults::world::{Contents, OUTPUT, SOURCE, World, contents, rows, table};
use crate::remote_copy::MASK;

#[derive(Debug)]
pub struct Copy {
    pub shape: Shape,
    pub keys: &'static str,
    pub append: bool,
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
        let rows = match self {
            Self { append: true, .. } => [rows(before), rows(source)].concat(),
            Self { keys: MASK, .. } => rows(source).into_iter().map(masked).collect(),
            _ => return source.clone(),
        };
        table(rows)
    }

    fn resumes(&self) -> bool {
        self.keys != "route=native"
    }

    fn notices_a_successor(&self) -> bool {
        true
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
