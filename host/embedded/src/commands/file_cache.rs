//! The file cache: a directory in which a file lies at `LAST_TWO_DIGITS/MD5`.

use ytferry_model::map;
use ytferry_model::ypath::Path;
use ytferry_model::yson::Node;

use super::{Call, place};
use crate::error::{Result, bail};
use crate::fields::Fields;
use crate::master::{Master, NodeType, Permission};
use crate::upload;

/// The file's place in the cache, and its hash.
fn entry(call: &Call) -> Result<(Path, String)> {
    let md5: String = call.parameters.required("md5")?;
    if md5.len() != 32 || !md5.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        bail!("MD5 is incorrect: {md5:?}");
    }
    Ok((call.path("cache_path")?.child(&md5[30..]).child(&md5), md5))
}

fn stored_md5(master: &Master, call: &Call, path: &Path) -> Result<Option<String>> {
    let (_, file) = upload::open_as(master, call.actor(master)?, &path.into(), NodeType::File, Permission::Read)?;
    Ok(file.md5)
}

pub(super) fn get(master: &mut Master, call: &Call) -> Result<Node> {
    let (path, md5) = entry(call)?;
    let is_cached = master.resolve_node(&path, None).is_ok() && stored_md5(master, call, &path)? == Some(md5);
    Ok(if is_cached { path.as_str() } else { "" }.into())
}

pub(super) fn put(master: &mut Master, call: &Call) -> Result<Node> {
    let ((path, md5), file) = (entry(call)?, call.path("path")?);
    master.resolve_node(&call.path("cache_path")?, None)?;
    match stored_md5(master, call, &file)? {
        Some(stored) if stored == md5 => {}
        stored => bail!("MD5 mismatch: expected {md5}, got {}", stored.unwrap_or_default()),
    }
    let parameters = map! { "source_path" => &file, "destination_path" => &path, "recursive" => true, "force" => true };
    place::copy(master, &Call { parameters: &parameters, input: None, ..*call })?;
    Ok(path.as_str().into())
}
