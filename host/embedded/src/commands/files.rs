//! `read_file` and `write_file`.

use md5::{Digest, Md5};
use ytferry_model::map;
use ytferry_model::ypath::RichPath;
use ytferry_model::yson::Node;

use super::{Call, Download, nothing};
use crate::chunks::{ChunkMeta, ChunkReader, ChunkWriter};
use crate::error::{Result, bail};
use crate::fields::Fields;
use crate::master::{Data, Master, NodeType, Permission};
use crate::proxy::{Input, Output};
use crate::rows::slices;
use crate::upload::{self, Upload};

pub(super) fn read(call: &Call) -> Result<Download> {
    let path: RichPath = call.parameters.required("path")?;
    let start = call.parameters.optional::<u64>("offset")?.unwrap_or(0);
    let end = start.saturating_add(call.parameters.optional("length")?.unwrap_or(u64::MAX));
    call.cluster.with_master(|master| {
        let actor = call.actor(master)?;
        let (id, file) = upload::open_as(master, actor, &path, NodeType::File, Permission::Read)?;
        call.touch(master, id)?;
        let parameters = map! { "id" => id, "revision" => master.state(id, actor.transaction).revision() };
        let send = move |output: &mut Output| {
            let mut slices = slices(&file.chunks, start..end, |meta| meta.decoded_bytes);
            slices.try_for_each(|(chunk, bytes)| ChunkReader::open(chunk)?.send(bytes, output))
        };
        Ok(Download { parameters, send: Box::new(send) })
    })
}

pub(super) fn write(call: &Call, mut input: Input) -> Result<Node> {
    let (path, compute_md5): (RichPath, _) = (call.parameters.required("path")?, call.parameters.flag("compute_md5")?);
    let desired_bytes = call.parameters.section("file_writer")?.optional("desired_chunk_size")?.unwrap_or(u64::MAX);
    let begin = |master: &mut Master| Upload::begin(master, call.actor(master)?, &path, NodeType::File, compute_md5);
    call.cluster.with_master(begin)?.run(call.cluster, |upload| {
        let mut hasher = compute_md5.then(|| hash_so_far(&upload.data)).transpose()?;
        let (mut chunks, mut open, mut bytes) = (Vec::new(), None, Vec::new());
        while let Some(piece) = input.next(&mut bytes)? {
            let mut writer = open.take().map_or_else(|| ChunkWriter::new(&call.cluster.chunks), Ok)?;
            writer.write(&bytes, piece.frame())?;
            match writer.is_full(desired_bytes) {
                true => chunks.push(writer.finish(ChunkMeta::default())?),
                false => open = Some(writer),
            }
            hasher.iter_mut().for_each(|hasher| hasher.update(&bytes));
            bytes.clear();
        }
        chunks.extend(open.map(|writer| writer.finish(ChunkMeta::default())).transpose()?);
        upload.data.md5 = hasher.map(|hasher| hex::encode(hasher.finalize()));
        Ok(chunks)
    })?;
    Ok(nothing())
}

fn hash_so_far(file: &Data) -> Result<Md5> {
    if file.md5.is_none() && !file.chunks.is_empty() {
        bail!("Non-empty file has no computed MD5 hash, so it cannot be appended to with \"compute_md5\"");
    }
    let mut hasher = Md5::new();
    for chunk in &file.chunks {
        ChunkReader::open(chunk)?.read(0..chunk.meta.decoded_bytes, |bytes| {
            hasher.update(bytes);
            Ok(())
        })?;
    }
    Ok(hasher)
}
