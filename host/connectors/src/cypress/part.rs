//! One range's node in a staging directory, written by this process or by a job.

use async_trait::async_trait;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use ytferry_engine::remote::{Kit, RangeWriter, Recipe};
use ytferry_engine::{Payload, Result, Retry};
use ytferry_model::ypath::{Path, RichPath};
use ytferry_model::yson::{Map, Node};
use ytferry_yt::{Client, PackedClient, Placement, code};

use super::sink::{STREAM_MEMORY, check_length, outlast_lock, upload};
use super::{NodeKind, TableSchema, Target};

pub struct StagedPart {
    pub(super) client: Client,
    pub(super) path: Path,
    pub(super) attributes: Map,
    pub(super) target: Target,
}

#[derive(Serialize, Deserialize)]
struct Packed {
    client: PackedClient,
    path: Path,
    attributes: Map,
    kind: String,
    format: Node,
}

impl StagedPart {
    pub const RECIPE: &str = "staged part";

    pub(super) fn recipe(self, index: u64, kit: &Kit) -> Result<Recipe> {
        let Self { client, path, attributes, target } = self;
        let (client, kind) = (client.pack(kit)?, target.kind.type_name().to_owned());
        Recipe::new(Self::RECIPE, index, &Packed { client, path, attributes, kind, format: target.format })
    }

    pub async fn rebuild(recipe: &Recipe, kit: &Kit, retry: &Retry) -> Result<Self> {
        let Packed { client, path, attributes, kind, format } = recipe.fields()?;
        let target =
            Target { format, ..Target::new(NodeKind::from_type(&kind), TableSchema::schemaless(), String::new()) };
        Ok(Self { client: client.unpack(kit, retry).await?, path, attributes, target })
    }
}

#[async_trait]
impl RangeWriter for StagedPart {
    fn stream_memory(&self) -> u64 {
        STREAM_MEMORY
    }

    async fn write(&self, _index: u64, payload: Payload) -> Result<()> {
        let Self { client, path, attributes, target } = self;
        let transaction = client.start_transaction("stage a range").await?;
        let stored = async {
            match transaction.create(target.kind.type_name(), path, attributes.clone(), Placement::NEW).await {
                Ok(_) => upload(&transaction, &RichPath::from(path), target, payload.blocks).await?,
                // It may be being published, so it stays. Reading the range again gives the count to check it by.
                Err(error) if error.has_code(code::ALREADY_EXISTS) => {
                    payload.blocks.try_for_each(async |_| Ok(())).await?;
                }
                Err(error) => return Err(error),
            }
            check_length(&transaction, path, &target.kind, payload.count.settled()?).await
        };
        transaction.finish(stored.await).await.map_err(outlast_lock)
    }
}
