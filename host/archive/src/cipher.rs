//! ytclone's encryption. An object is what `openssl enc -aes-256-cbc -pbkdf2 -iter 100000` writes, and a manifest is
//! such an object inside an authenticated envelope. The manifest's hashes then vouch for every other object.

use std::sync::Arc;

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyIvInit};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::{Bytes, BytesMut};
use futures::{StreamExt, TryStreamExt, stream};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use ytferry_engine::{Error, Result};

use crate::store::ByteStream;
use crate::{Encryption, sha256};

const PROFILE: &str = "openssl-aes-256-cbc-pbkdf2-sha256-v1";
const ROUNDS: u32 = 100_000;
const MAGIC: &[u8] = b"Salted__";
const HEADER_BYTES: usize = 16;
const BLOCK_BYTES: usize = 16;
const KEY_IDENTITY: &[u8] = b"ytclone encryption key identity v1";
const ENVELOPE: &str = "ytclone-encrypted-manifest-v1";
const ENVELOPE_SALT: &[u8] = b"ytclone manifest authentication v1";

type Encryptor = cbc::Encryptor<aes::Aes256>;
type Decryptor = cbc::Decryptor<aes::Aes256>;

/// A password. It has no `Debug`.
#[derive(Clone)]
pub struct Cipher {
    pub(crate) password: Arc<[u8]>,
    key_id: String,
}

/// The key, then the initialisation vector.
struct Material([u8; 48]);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Envelope {
    format: String,
    hmac: String,
    payload: String,
}

impl Cipher {
    pub fn new(password: &[u8]) -> Result<Self> {
        if password.len() < 32 || password.iter().any(|byte| b"\0\r\n".contains(byte)) {
            return Err(Error::spec("an archive's password must be one line of at least 32 bytes")
                .with_hint("make one with `openssl rand -hex 32`"));
        }
        let key = pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(password, KEY_IDENTITY, ROUNDS);
        Ok(Self { password: password.into(), key_id: sha256([KEY_IDENTITY, b"\0", &key].concat()) })
    }

    /// What a manifest records of it.
    pub fn settings(&self) -> Encryption {
        Encryption { format: PROFILE.into(), iterations: ROUNDS, key_id: self.key_id.clone() }
    }

    /// Takes tens of milliseconds, so it runs off the I/O threads.
    async fn derive(&self, header: &[u8]) -> Result<Material> {
        let salt =
            header.get(..HEADER_BYTES).and_then(|header| header.strip_prefix(MAGIC)).ok_or_else(undecryptable)?;
        let (password, salt) = (self.password.clone(), salt.to_vec());
        Ok(tokio::task::spawn_blocking(move || {
            Material(pbkdf2::pbkdf2_hmac_array::<Sha256, 48>(&password, &salt, ROUNDS))
        })
        .await?)
    }

    /// The salt fixes the initialisation vector, so each object has its own.
    async fn fresh(&self) -> Result<(Vec<u8>, Material)> {
        let header = [MAGIC, &getrandom::u64().map_err(Error::failed)?.to_le_bytes()].concat();
        let material = self.derive(&header).await?;
        Ok((header, material))
    }

    pub(crate) async fn encrypt(&self, plain: ByteStream) -> Result<ByteStream> {
        let (header, material) = self.fresh().await?;
        let next = |state: Option<(Blocks, Encryptor)>| async move {
            let Some((mut blocks, mut cipher)) = state else { return Ok(None) };
            let Some(mut whole) = blocks.next().await? else {
                return Ok(Some((cipher.encrypt_padded_vec::<Pkcs7>(&blocks.held).into(), None)));
            };
            cipher.encrypt_blocks(aes::Block::slice_as_chunks_mut(&mut whole).0);
            Ok(Some((whole.freeze(), Some((blocks, cipher)))))
        };
        let state = (Blocks { input: plain, held: BytesMut::new() }, material.start()?);
        Ok(stream::iter([Ok(Bytes::from(header))]).chain(stream::try_unfold(Some(state), next)).boxed())
    }

    pub(crate) async fn decrypt(&self, input: ByteStream) -> Result<ByteStream> {
        let mut blocks = Blocks { input, held: BytesMut::new() };
        while blocks.held.len() < HEADER_BYTES {
            blocks.held.extend_from_slice(&blocks.input.try_next().await?.ok_or_else(undecryptable)?);
        }
        let cipher = self.derive(&blocks.held.split_to(HEADER_BYTES)).await?.start()?;
        let next = |state: Option<(Blocks, Decryptor)>| async move {
            let Some((mut blocks, mut cipher)) = state else { return Ok(None) };
            let Some(mut whole) = blocks.next().await? else {
                let last = cipher.decrypt_padded_vec::<Pkcs7>(&blocks.held).map_err(|_| undecryptable())?;
                return Ok(Some((last.into(), None)));
            };
            cipher.decrypt_blocks(aes::Block::slice_as_chunks_mut(&mut whole).0);
            Ok(Some((whole.freeze(), Some((blocks, cipher)))))
        };
        Ok(stream::try_unfold(Some((blocks, cipher)), next).boxed())
    }

    pub(crate) async fn seal(&self, plain: &[u8]) -> Result<Vec<u8>> {
        let (mut payload, material) = self.fresh().await?;
        payload.extend(material.start::<Encryptor>()?.encrypt_padded_vec::<Pkcs7>(plain));
        let hmac = hex::encode(material.authenticator(&payload)?.finalize().into_bytes());
        serde_json::to_vec(&Envelope { format: ENVELOPE.into(), hmac, payload: STANDARD.encode(payload) })
            .map_err(Error::failed)
    }

    pub(crate) async fn open(&self, envelope: &Envelope) -> Result<Vec<u8>> {
        let payload = STANDARD.decode(&envelope.payload).map_err(|_| undecryptable())?;
        let material = self.derive(&payload).await?;
        let claimed = hex::decode(&envelope.hmac).unwrap_or_default();
        material.authenticator(&payload)?.verify_slice(&claimed).map_err(|_| {
            Error::failed("the password is wrong, or the manifest has been altered")
                .with_hint("use the password that the archive was written with; a new password needs a new prefix")
        })?;
        material
            .start::<Decryptor>()?
            .decrypt_padded_vec::<Pkcs7>(&payload[HEADER_BYTES..])
            .map_err(|_| undecryptable())
    }
}

impl Envelope {
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok().filter(|envelope: &Self| envelope.format == ENVELOPE)
    }
}

impl Material {
    fn start<Mode: KeyIvInit>(&self) -> Result<Mode> {
        Mode::new_from_slices(&self.0[..32], &self.0[32..]).map_err(Error::failed)
    }

    fn authenticator(&self, payload: &[u8]) -> Result<Hmac<Sha256>> {
        let (domain, mut key) = ([ENVELOPE.as_bytes(), b"\0"].concat(), [0; 32]);
        hkdf::Hkdf::<Sha256>::new(Some(ENVELOPE_SALT), &self.0).expand(&domain, &mut key).map_err(Error::failed)?;
        Ok(Hmac::new_from_slice(&key).map_err(Error::failed)?.chain_update(domain).chain_update(payload))
    }
}

/// Regroups a stream into whole cipher blocks, holding back the last one, to which the padding applies.
struct Blocks {
    input: ByteStream,
    held: BytesMut,
}

impl Blocks {
    async fn next(&mut self) -> Result<Option<BytesMut>> {
        let Some(piece) = self.input.try_next().await? else { return Ok(None) };
        self.held.extend_from_slice(&piece);
        Ok(Some(self.held.split_to(self.held.len().saturating_sub(1) / BLOCK_BYTES * BLOCK_BYTES)))
    }
}

fn undecryptable() -> Error {
    Error::failed("the encrypted object is damaged")
}
