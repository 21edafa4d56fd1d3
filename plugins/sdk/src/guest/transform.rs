//! Serves [`Transform`]s through the `transform` world.

use std::cell::RefCell;
use std::marker::PhantomData;

use exports::ytferry::plugin::transforms;

use super::{convert_all, log_panics, read_schema, types};
use crate::yson::Format;
use crate::{Fault, Options, Plan, Setup, Transform, Transformer};

wit_bindgen::generate!({
    path: "../../wit",
    world: "transform",
    pub_export_macro: true,
    export_macro_name: "export_transform_world",
    with: { "ytferry:plugin/types@0.1.0": crate::guest::codec::ytferry::plugin::types },
});

/// Names the transforms that a component exports.
pub trait Exported: 'static {
    const TRANSFORMS: &'static [&'static dyn Transform];
}

pub struct Component<E>(PhantomData<E>);

pub struct Resource<E>(RefCell<Box<dyn Transformer>>, PhantomData<E>);

impl<E: Exported> transforms::Guest for Component<E> {
    type Transformer = Resource<E>;

    fn describe() -> Vec<types::Description> {
        E::TRANSFORMS.iter().map(|transform| transform.describe().into()).collect()
    }
}

impl<E: Exported> transforms::GuestTransformer for Resource<E> {
    fn open(
        name: String,
        options: Vec<u8>,
        secrets: Vec<(String, Vec<u8>)>,
        schema: Vec<u8>,
    ) -> Result<(transforms::Transformer, types::Plan), types::Fault> {
        log_panics();
        let transform = E::TRANSFORMS.iter().find(|transform| transform.describe().name == name);
        let transform = transform.ok_or_else(|| Fault::options(format!("there is no transform `{name}`")))?;
        let setup = Setup { options: Options::from_yson(options)?, secrets, schema: read_schema(&schema)? };
        let (Plan { reads, writes, drops, renames, selects, multiplies, labels }, transformer) =
            transform.open(&setup)?;
        let writes = writes.into_iter().map(|(name, ty)| (name, ty.to_node().to_bytes(Format::Binary))).collect();
        let plan = types::Plan { reads, writes, drops, renames, selects, multiplies, labels };
        Ok((transforms::Transformer::new(Self(RefCell::new(transformer), PhantomData)), plan))
    }

    fn apply(&self, rows: u32, columns: Vec<types::Column>) -> Result<types::Transformed, types::Fault> {
        Ok(self.0.borrow_mut().apply(rows as usize, convert_all(columns))?.into())
    }
}
