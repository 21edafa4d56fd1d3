//! A codec behind the sandbox.

use std::sync::{Arc, Mutex, PoisonError};

use wasmtime::component::ResourceAny;
use ytferry_model::batch::{
    Batch, Codec, Decoded, Decoder, Description, Encoder, Fault, Format, Input, Part, Result, Split,
};
use ytferry_model::schema::Schema;
use ytferry_model::yson::{self, ShapeError};

use crate::instance::{Instance, State, broken_contract, tidy};
use crate::plugin::World;
use crate::runtime::codec_world::exports::ytferry::plugin::formats::Guest;
use crate::runtime::codec_world::{CodecPre, types};
use crate::stream::{Spares, Stream};
use crate::{BuiltIn, Limits, Plugin, PluginKind, Policy};

#[derive(Clone)]
pub struct SandboxedCodec {
    plugin: Plugin,
    linked: CodecPre<State>,
    policy: Policy,
    descriptions: Vec<Description>,
    spares: Spares,
    last_schema: Arc<Mutex<Option<Arc<SpelledSchema>>>>,
}

/// Spelling a wide schema takes megabytes of small allocations, so the streams of a table share one.
struct SpelledSchema {
    schema: Schema,
    yson: Vec<u8>,
}

impl SandboxedCodec {
    pub fn new(plugin: Plugin, policy: Policy) -> Result<Self> {
        let World::Codec(linked) = plugin.world.clone() else {
            return Err(Fault::options("it is a transform, not a codec"));
        };
        let (descriptions, (spares, last_schema)) = (plugin.describe(policy.limits)?, Default::default());
        Ok(Self { descriptions, plugin, linked, policy, spares, last_schema })
    }

    /// The built-in codec that offers the format `name`.
    pub fn built_in(name: &str) -> Result<Self> {
        let known: Vec<_> = BuiltIn::names(PluginKind::Codec).collect();
        let built_in =
            BuiltIn::find(PluginKind::Codec, name).ok_or_else(|| ShapeError::unknown("format", name, &known));
        Self::new(built_in.map_err(Fault::options)?.load().map_err(Fault::data)?, Limits::CODEC.into())
    }

    /// See [`Policy::confidential`].
    #[must_use]
    pub fn confidential(mut self) -> Self {
        self.policy.confidential = true;
        self
    }

    pub fn plugin(&self) -> &Plugin {
        &self.plugin
    }

    fn start(&self, format: &Format, input: Arc<dyn Input>) -> Result<(Instance, Guest, types::Format)> {
        let (instance, guest) = match self.spares.take() {
            Some((instance, guest)) => (instance.serving(&format.name, input), guest),
            None => {
                let mut instance = Instance::new(&self.plugin, &format.name, self.policy, input);
                let guest = instance.call(|store| self.linked.instantiate(store))?.ytferry_plugin_formats().clone();
                (instance, guest)
            }
        };
        Ok((instance, guest, types::Format { name: format.name.clone(), options: format.options.to_yson() }))
    }

    fn spell(&self, schema: &Schema) -> Arc<SpelledSchema> {
        let mut last = self.last_schema.lock().unwrap_or_else(PoisonError::into_inner);
        last.take_if(|last| last.schema != *schema);
        let spell = || SpelledSchema { schema: schema.clone(), yson: schema.to_node().to_bytes(yson::Format::Binary) };
        last.get_or_insert_with(|| spell().into()).clone()
    }

    /// The contract gives each stream an instance of its own. The built-in codecs are known to need none.
    fn stream(&self, instance: Instance, guest: Guest, handle: ResourceAny) -> Stream {
        Stream::new(instance, guest, handle, self.plugin.is_built_in().then(|| self.spares.clone()))
    }
}

impl Codec for SandboxedCodec {
    fn describe(&self) -> Vec<Description> {
        self.descriptions.clone()
    }

    fn decoder(&self, format: &Format, schema: &Schema, part: Part) -> Result<Box<dyn Decoder>> {
        let (mut instance, guest, format) = self.start(format, part.input)?;
        let (spelled, split) = (self.spell(schema), part.split.map(Into::into));
        let handle =
            instance.try_call(|store| guest.decoder().call_open(store, &format, &spelled.yson, split.as_ref()))?;
        Ok(Box::new(SandboxedDecoder { stream: self.stream(instance, guest, handle), spelled, idle_batches: 0 }))
    }

    fn encoder(&self, format: &Format, schema: &Schema) -> Result<Box<dyn Encoder>> {
        let (mut instance, guest, format) = self.start(format, Part::default().input)?;
        let spelled = self.spell(schema);
        let handle = instance.try_call(|store| guest.encoder().call_open(store, &format, &spelled.yson))?;
        Ok(Box::new(SandboxedEncoder(self.stream(instance, guest, handle))))
    }

    fn infer_schema(&self, format: &Format, input: Arc<dyn Input>) -> Result<Schema> {
        let (mut instance, guest, format) = self.start(format, input)?;
        let schema = instance.try_call(|store| guest.call_infer_schema(store, &format))?;
        Schema::from_node(&yson::parse(schema).map_err(broken_contract)?).map_err(broken_contract)
    }

    fn splits(&self, format: &Format, input: Arc<dyn Input>, target_bytes: u64) -> Result<Vec<Split>> {
        let size = input.size();
        let (mut instance, guest, format) = self.start(format, input)?;
        let splits = instance.try_call(|store| guest.call_splits(store, &format, target_bytes))?;
        if !splits.iter().flat_map(|split| [split.start, split.end]).chain([size]).is_sorted() {
            return Err(broken_contract("its splits overlap or pass the end of the input"));
        }
        Ok(splits.into_iter().map(Into::into).collect())
    }
}

struct SandboxedDecoder {
    stream: Stream,
    spelled: Arc<SpelledSchema>,
    /// How many batches in a row held nothing.
    idle_batches: u32,
}

impl Decoder for SandboxedDecoder {
    fn push(&mut self, bytes: Vec<u8>) -> Result<()> {
        self.idle_batches = 0;
        self.stream.call(|guest, store, handle| guest.decoder().call_push(store, handle, &bytes))
    }

    fn finish(&mut self) -> Result<()> {
        self.stream.call(|guest, store, handle| guest.decoder().call_finish(store, handle))
    }

    fn next_batch(&mut self) -> Result<Option<Decoded>> {
        const MAX_IDLE_BATCHES: u32 = 10_000;
        let decoded = self.stream.call(|guest, store, handle| guest.decoder().call_next(store, handle))?;
        let Some(Decoded { batch, mut rejects }) = decoded.map(Decoded::from) else { return Ok(None) };
        batch.validate(&self.spelled.schema).map_err(broken_contract)?;
        let places = rejects.iter().map(|reject| reject.fault.row.unwrap_or(u32::MAX) as usize);
        if !places.chain([batch.rows]).is_sorted() {
            return Err(broken_contract("the row indexes of its rejects are missing, out of order or out of range"));
        }
        self.idle_batches = if batch.rows + rejects.len() == 0 { self.idle_batches + 1 } else { 0 };
        if self.idle_batches > MAX_IDLE_BATCHES {
            return Err(broken_contract("it returns empty batches without end"));
        }
        rejects.iter_mut().for_each(|reject| tidy(&mut reject.fault));
        Ok(Some(Decoded { batch, rejects }))
    }
}

struct SandboxedEncoder(Stream);

impl Encoder for SandboxedEncoder {
    fn encode(&mut self, batch: &Batch, out: &mut Vec<u8>) -> Result<()> {
        out.append(&mut self.encode_owned(batch.clone())?);
        Ok(())
    }

    fn encode_owned(&mut self, batch: Batch) -> Result<Vec<u8>> {
        self.0.call(|guest, store, handle| guest.encoder().call_encode(store, handle, &batch.into()))
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        out.append(&mut self.0.call(|guest, store, handle| guest.encoder().call_finish(store, handle))?);
        Ok(())
    }
}
