//! Serves a [`Codec`] through the `codec` world.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::Arc;

use exports::ytferry::plugin::formats;
use ytferry::plugin::{input, types};

use super::{convert_all, log_panics, read_schema};
use crate::{Codec, Decoder, Encoder, Fault, Format, Input, Options, Part};

wit_bindgen::generate!({
    path: "../../wit",
    world: "codec",
    pub_export_macro: true,
    export_macro_name: "export_codec_world",
    generate_unused_types: true,
});

/// Names the codec that a component exports.
pub trait Exported: 'static {
    const CODEC: &'static dyn Codec;
}

pub struct Component<E>(PhantomData<E>);

pub struct Resource<E, T: ?Sized>(RefCell<Box<T>>, PhantomData<E>);

struct HostInput;

impl Input for HostInput {
    fn size(&self) -> u64 {
        input::size()
    }

    fn is_complete(&self) -> bool {
        input::is_complete()
    }

    fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>, Fault> {
        Ok(input::read(offset, length as u32))
    }
}

impl TryFrom<types::Format> for Format {
    type Error = Fault;

    fn try_from(format: types::Format) -> Result<Self, Fault> {
        Ok(Self { name: format.name, options: Options::from_yson(format.options)? })
    }
}

impl<E: Exported> formats::Guest for Component<E> {
    type Decoder = Resource<E, dyn Decoder>;
    type Encoder = Resource<E, dyn Encoder>;

    fn describe() -> Vec<types::Description> {
        convert_all(E::CODEC.describe())
    }

    fn infer_schema(format: types::Format) -> Result<Vec<u8>, types::Fault> {
        log_panics();
        let schema = E::CODEC.infer_schema(&format.try_into()?, Arc::new(HostInput))?;
        Ok(schema.to_node().to_bytes(crate::yson::Format::Binary))
    }

    fn splits(format: types::Format, target_bytes: u64) -> Result<Vec<types::Split>, types::Fault> {
        log_panics();
        Ok(convert_all(E::CODEC.splits(&format.try_into()?, Arc::new(HostInput), target_bytes)?))
    }
}

impl<E: Exported> formats::GuestDecoder for Resource<E, dyn Decoder> {
    fn open(
        format: types::Format,
        schema: Vec<u8>,
        split: Option<types::Split>,
    ) -> Result<formats::Decoder, types::Fault> {
        log_panics();
        let part = Part { input: Arc::new(HostInput), split: split.map(Into::into) };
        let decoder = E::CODEC.decoder(&format.try_into()?, &read_schema(&schema)?, part)?;
        Ok(formats::Decoder::new(Self(RefCell::new(decoder), PhantomData)))
    }

    fn push(&self, bytes: Vec<u8>) -> Result<(), types::Fault> {
        Ok(self.0.borrow_mut().push(bytes)?)
    }

    fn finish(&self) -> Result<(), types::Fault> {
        Ok(self.0.borrow_mut().finish()?)
    }

    fn next(&self) -> Result<Option<types::Decoded>, types::Fault> {
        Ok(self.0.borrow_mut().next_batch()?.map(Into::into))
    }
}

impl<E: Exported> formats::GuestEncoder for Resource<E, dyn Encoder> {
    fn open(format: types::Format, schema: Vec<u8>) -> Result<formats::Encoder, types::Fault> {
        log_panics();
        let encoder = E::CODEC.encoder(&format.try_into()?, &read_schema(&schema)?)?;
        Ok(formats::Encoder::new(Self(RefCell::new(encoder), PhantomData)))
    }

    fn encode(&self, batch: types::Batch) -> Result<Vec<u8>, types::Fault> {
        Ok(self.0.borrow_mut().encode_owned(batch.into())?)
    }

    fn finish(&self) -> Result<Vec<u8>, types::Fault> {
        let mut out = Vec::new();
        self.0.borrow_mut().finish(&mut out)?;
        Ok(out)
    }
}
