//! A transform behind the sandbox.

use wasmtime::component::ResourceAny;
use ytferry_model::batch::{
    Column, Description, Fault, Part, Plan, Result, Setup, Transform, Transformed, Transformer,
};
use ytferry_model::schema::Type;
use ytferry_model::yson::{self, ShapeError};

use crate::instance::{Instance, State, broken_contract, tidy};
use crate::plugin::World;
use crate::runtime::codec_world::types;
use crate::runtime::transform_world::TransformPre;
use crate::runtime::transform_world::exports::ytferry::plugin::transforms::Guest;
use crate::{Plugin, Policy};

#[derive(Clone)]
pub struct SandboxedTransform {
    plugin: Plugin,
    linked: TransformPre<State>,
    policy: Policy,
    description: Description,
}

impl SandboxedTransform {
    /// `name` picks one of the plugin's transforms, and may be left out if it has only one.
    pub fn new(plugin: Plugin, name: Option<&str>, policy: Policy) -> Result<Self> {
        let World::Transform(linked) = plugin.world.clone() else {
            return Err(Fault::options("it is a codec, not a transform"));
        };
        let descriptions = plugin.describe(policy.limits)?;
        let names: Vec<_> = descriptions.iter().map(|description| description.name.as_str()).collect();
        let index = match name {
            Some(name) => (names.iter().position(|known| *known == name))
                .ok_or_else(|| Fault::options(ShapeError::unknown("transform", name, &names)))?,
            None if names.len() == 1 => 0,
            None => {
                return Err(Fault::options(format!("choose one of its transforms with `name`: {}", names.join(", "))));
            }
        };
        Ok(Self { description: descriptions[index].clone(), plugin, linked, policy })
    }

    pub fn plugin(&self) -> &Plugin {
        &self.plugin
    }
}

impl Transform for SandboxedTransform {
    fn describe(&self) -> Description {
        self.description.clone()
    }

    fn open(&self, setup: &Setup) -> Result<(Plan, Box<dyn Transformer>)> {
        let name = &self.description.name;
        let mut instance = Instance::new(&self.plugin, name, self.policy, Part::default().input);
        let guest = instance.call(|store| self.linked.instantiate(store))?.ytferry_plugin_transforms().clone();
        let (options, schema) = (setup.options.to_yson(), setup.schema.to_node().to_bytes(yson::Format::Binary));
        let (handle, types::Plan { reads, writes, drops, renames, selects, multiplies, labels }) =
            instance.try_call(|store| guest.transformer().call_open(store, name, &options, &setup.secrets, &schema))?;
        let writes = writes.into_iter().map(|(name, ty)| Ok((name, Type::from_node(&yson::parse(ty)?)?)));
        let writes = writes.collect::<Result<_, ShapeError>>().map_err(broken_contract)?;
        let plan = Plan { reads, writes, drops, renames, selects, multiplies, labels };
        Ok((plan.clone(), Box::new(SandboxedTransformer { instance, guest, handle, plan })))
    }
}

struct SandboxedTransformer {
    instance: Instance,
    guest: Guest,
    handle: ResourceAny,
    plan: Plan,
}

impl Transformer for SandboxedTransformer {
    fn apply(&mut self, rows: usize, columns: Vec<Column>) -> Result<Transformed> {
        let columns: Vec<types::Column> = columns.into_iter().map(Into::into).collect();
        let apply = |store: &mut _| self.guest.transformer().call_apply(store, self.handle, rows as u32, &columns);
        let mut transformed = Transformed::from(self.instance.try_call(apply)?);
        transformed.validate(&self.plan, rows).map_err(broken_contract)?;
        transformed.faults.iter_mut().for_each(tidy);
        Ok(transformed)
    }
}
